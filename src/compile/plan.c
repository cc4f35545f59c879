#include "compile/passes.h"

rf_device rf_task_device(rf_roles roles, int task)
{
    return task < roles.workers ? rf_device_of(RF_JOB_WORKER, task)
                                : rf_device_of(RF_JOB_PS, task - roles.workers);
}

int rf_node_task(rf_roles roles, const rf_node *node)
{
    return node->device.task + (rf_device_in_job(&node->device, RF_JOB_PS) ? roles.workers : 0);
}

rf_status rf_plan_compile(const rf_graph *g, const rf_target *target, const rf_request *request,
                          rf_plan *out)
{
    static rf_pass *const passes[] = { rf_fold, rf_sweep, rf_fuse_convolutions, rf_fuse,
                                       rf_shard_variables };
    rf_plan plan = { 0 };
    rf_graph *current = NULL;
    rf_status status =
        rf_rewrite_run(target, g, rf_prune, &(rf_prune_context){ request, &plan }, &current);
    for (size_t i = 0; status == RF_OK && i < RF_LENGTH(passes); i++) {
        rf_graph *next = NULL;
        status = rf_rewrite_run(target, current, passes[i], NULL, &next);
        rf_graph_destroy(current);
        current = next;
    }
    if (status == RF_OK)
        status = rf_partition_graph(current, target, &plan);
    rf_graph_destroy(current);
    if (status == RF_OK) {
        *out = plan;
        return RF_OK;
    }
    *out = (rf_plan){ .awaited = plan.awaited, .has_branched = plan.has_branched };
    rf_plan_release(&plan);
    return out->awaited.node ? RF_OK : status;
}

void rf_plan_release(rf_plan *plan)
{
    for (size_t i = 0; i < plan->parts.count; i++)
        rf_graph_destroy(plan->parts.at[i].graph);
    free(plan->parts.at);
    free(plan->randoms.at);
    *plan = (rf_plan){ 0 };
}
