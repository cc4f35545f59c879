#include "ops/flow/flow.h"

#include "ops/basic.h"
#include "ops/control.h"

const rf_attr_def rf_call_attr_defs[] = { RF_REQUIRED(rf_call_attrs, functions, FUNCTIONS), { 0 } };

rf_status rf_compute_call(const rf_kernel_args *args)
{
    if (!args->call)
        return rf_error(RF_ERR_UNSUPPORTED, "only a session can run a loop or a conditional");
    return args->call->run(args);
}

rf_status rf_flow_finish(rf_graph *g, rf_value *results, size_t count)
{
    rf_status status = rf_graph_status(g);
    for (size_t i = 0; status != RF_OK && results && i < count; i++)
        results[i] = RF_NONE;
    return status;
}

rf_status rf_region_peek(rf_region *region, rf_node *probe)
{
    rf_node *variable = probe->in[0].node;
    rf_node_spec spec = {
        .def = &rf_op_peek,
        .name = rf_pool_format(&region->g->pool, "%s/peek", region->name),
        .device = variable->device,
        .colocate = variable->colocate ? variable->colocate : variable,
        .in = probe->in,
        .n_in = 1,
        .after = { &probe, 1 },
    };
    region->peeked = variable;
    return spec.name ? rf_node_try_add(region->g, &spec, &region->peek.node) : RF_ERR_MEMORY;
}

rf_edge rf_skip_identities(rf_edge edge)
{
    while (edge.node->def == &rf_op_identity && !edge.node->after.count)
        edge = edge.node->in[0];
    return edge;
}
