#include "compile/hub/hub.h"

#include <string.h>

#include "base/crc32c.h"
#include "compile/hub/router.h"
#include "ops/basic.h"
#include "ops/replica/hub.h"

bool rf_plan_uses_hub(const rf_graph *g, const rf_target *target)
{
    if (!rf_target_has_hubs(target))
        return false;
    for (size_t id = 0; id < g->nodes.count; id++)
        if (rf_node_needs_all_workers(g->nodes.at[id], target->roles))
            return true;
    return false;
}

/* ---- A run's beginning ---- */

static uint32_t checksum_of_joints(const rf_rewrite *rw)
{
    uint32_t checksum = 0;
    for (size_t id = 0; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        if (rf_node_needs_all_workers(node, rw->target->roles))
            checksum = rf_crc32c(checksum, node->name, strlen(node->name) + 1);
    }
    return checksum;
}

/* A plan that shares nothing has a group too, or another worker's plan could wait for it in vain.
 * A server reads what is shared after its gate, so each member finds its own earlier writes. */
static rf_status add_group(rf_router *r)
{
    rf_roles roles = r->rw->target->roles;
    rf_node_spec group = {
        .def = &rf_op_hub_group,
        .device = r->hub,
        .attrs = RF_ATTRS(RF_ATTR_INT("workers", r->workers),
                          RF_ATTR_INT("joints", checksum_of_joints(r->rw))),
        .marks.opens_run = true,
    };
    rf_edge membership, added;
    RF_TRY(rf_rewrite_add(r->rw, "hub", "group", group, &membership));
    for (int task = 0; task < rf_roles_tasks(roles); task++) {
        rf_node_spec gate = { &rf_op_hub_gate, .device = rf_task_device(roles, task),
                              .in = &membership, .n_in = 1, .marks.opens_run = true };
        if (r->needs_gate[task])
            RF_TRY(rf_rewrite_add(r->rw, "hub", "gate", gate, &added));
    }
    return RF_OK;
}

/* ---- What several servers of one host read, such as a gradient's factors ---- */

typedef struct {
    const rf_node *first_reader;
    rf_edge passed_on; /* by that reader's task */
} delivery;

static rf_status deliver_once(rf_router *r, const rf_node *reader, rf_edge *input)
{
    const rf_target *target = r->rw->target;
    if (!rf_router_is_on_client(r, input->node) || rf_node_is_free_constant(input->node) ||
        rf_node_is(input->node, RF_OP_VARIABLE) || rf_edge_varies(*input) ||
        rf_tensor_bytes(rf_edge_tensor(*input)) <= RF_SMALL_TENSOR_BYTES)
        return RF_OK;
    const char *key =
        rf_pool_format(&r->rw->pool, "delivery %d %d %d", input->node->id, input->index,
                       rf_target_host(target, rf_router_task(r, reader)));
    delivery *d = rf_map_record(&r->records, &r->rw->pool, key, sizeof *d);
    if (!d)
        return RF_ERR_MEMORY;
    if (!d->first_reader)
        d->first_reader = reader;
    int task = rf_router_task(r, d->first_reader);
    if (task == rf_router_task(r, reader))
        return RF_OK;
    rf_node_spec copy = { &rf_op_identity, .device = rf_task_device(target->roles, task),
                          .in = input, .n_in = 1 };
    if (!d->passed_on.node)
        RF_TRY(rf_rewrite_add(r->rw, input->node->name, "passed_on", copy, &d->passed_on));
    *input = d->passed_on;
    return RF_OK;
}

/* ---- The pass ---- */

static rf_status add_node(rf_router *r, const rf_node *old)
{
    if (r->of[old->id].role == RF_HUB_MEAN)
        return rf_router_add_mean(r, old);
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(r->rw, old, &spec, &in));
    RF_TRY(rf_router_share_reads(r, old, &spec, in));
    for (size_t i = 0; i < old->n_in && rf_router_is_far(r, old); i++)
        RF_TRY(deliver_once(r, old, &in[i]));
    return rf_rewrite_replace(r->rw, old, &spec);
}

static rf_status route(rf_router *r, const rf_graph *users_graph)
{
    const rf_graph *g = r->rw->from;
    RF_TRY(rf_router_find_sums(r, users_graph));
    if (r->workers > 1) {
        RF_TRY(rf_router_find_reads(r));
        RF_TRY(add_group(r));
    }
    for (size_t id = 0; id < g->nodes.count; id++) {
        RF_TRY(add_node(r, g->nodes.at[id]));
        r->joints_added += rf_node_needs_all_workers(g->nodes.at[id], r->rw->target->roles);
    }
    return RF_OK;
}

rf_status rf_route_through_hub(rf_rewrite *rw, const void *context)
{
    const rf_target *target = rw->target;
    int hub = rf_roles_hub_task(target->roles, rf_target_host(target, target->client));
    rf_router r = {
        .rw = rw,
        .of = rf_pool_alloc(&rw->pool, rw->from->nodes.count, sizeof(rf_hub_facts)),
        .hub = rf_task_device(target->roles, hub),
        .workers = rf_target_workers_of_host(target),
        .needs_gate = rf_pool_alloc(&rw->pool, (size_t)rf_roles_tasks(target->roles), sizeof(bool)),
    };
    rf_status status =
        r.of && r.needs_gate ? route(&r, ((const rf_pass_context *)context)->graph) : RF_ERR_MEMORY;
    rf_map_release(&r.records, NULL);
    return status;
}
