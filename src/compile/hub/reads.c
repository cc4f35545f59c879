/* What the client reads of other hosts' variables comes by way of the hub. That holds only until
 * the plan writes a variable, since the workers may write different things. And it holds only if
 * that write waits for all workers, since it could otherwise overtake the one that reads. */
#include "compile/hub/router.h"
#include "compile/passes/weight_prefetch.h"
#include "compile/shard/route_ops.h"
#include "ops/array/gather.h"
#include "ops/replica/hub.h"
#include "ops/replica/wire_round.h"

/* ---- Finding ---- */

static const char *written_key(rf_router *r, const rf_node *shard)
{
    return rf_pool_format(&r->rw->pool, "written %s", rf_shard_variable(shard));
}

static rf_status note_writes(rf_router *r, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_REF && node->in[i].node->def == &rf_op_shard &&
            !rf_map_record(&r->records, &r->rw->pool, written_key(r, node->in[i].node), 1))
            return RF_ERR_MEMORY;
    return RF_OK;
}

static bool is_unwritten(rf_router *r, const rf_node *shard)
{
    const char *key = written_key(r, shard);
    return key && !rf_map_get(&r->records, key);
}

static bool is_weights(rf_router *r, const rf_node *node)
{
    const rf_node *shard = rf_shard_behind(node);
    return shard && rf_router_is_far(r, shard) && !node->after.count && shard->out->shape.rank &&
           rf_tensor_bytes(shard->out) && is_unwritten(r, shard);
}

static void find_weights(rf_router *r, const rf_node *reader)
{
    bool is_buffer = reader->marks.outlives_run;
    for (size_t i = 0; i < reader->n_in; i++) {
        const rf_node *input = reader->in[i].node;
        if (!is_weights(r, input))
            continue;
        rf_hub_facts *f = &r->of[(is_buffer ? reader : input)->id];
        f->role = is_buffer ? RF_HUB_BUFFER : RF_HUB_WEIGHTS;
        f->last_shared_read = reader->id;
    }
    for (size_t i = 0; i < reader->n_in; i++) {
        const rf_node *input = reader->in[i].node;
        if (r->of[input->id].role == RF_HUB_WEIGHTS || r->of[reader->id].role == RF_HUB_BUFFER)
            r->needs_gate[rf_router_task(r, input)] = true;
    }
}

/* Its server will have only the rows that no earlier member asked for, so nothing there may read
 * them. `stay` says that of each node. */
static bool is_lookup(rf_router *r, const rf_node *node, const bool *stay)
{
    return rf_node_is_lookup(node) && rf_router_is_far(r, node) && !stay[node->id] &&
           node->in[0].node->def == &rf_op_shard && is_unwritten(r, node->in[0].node) &&
           node->in[1].node->def == &rf_op_route && rf_router_is_on_client(r, node->in[1].node) &&
           !node->after.count;
}

rf_status rf_router_find_reads(rf_router *r)
{
    const rf_graph *g = r->rw->from;
    bool *stay = rf_pool_alloc(&r->rw->pool, g->nodes.count, sizeof *stay);
    if (!stay)
        return RF_ERR_MEMORY;
    for (size_t id = g->nodes.count; id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        bool passes_on = node->def == &rf_op_narrow && !stay[id];
        for (size_t i = 0; i < node->n_in; i++)
            stay[node->in[i].node->id] |= !rf_router_is_on_client(r, node) && !passes_on;
        if (!rf_node_needs_all_workers(node, r->rw->target->roles))
            RF_TRY(note_writes(r, node));
    }
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (rf_router_is_on_client(r, node) && node->def != &rf_op_refresh)
            find_weights(r, node);
        else if (is_lookup(r, node, stay))
            r->of[id].role = RF_HUB_LOOKUP;
        else if (node->def == &rf_op_narrow && r->of[node->in[0].node->id].role == RF_HUB_LOOKUP)
            r->of[id].role = RF_HUB_ROWS;
        RF_TRY(note_writes(r, node));
    }
    return RF_OK;
}

/* ---- Rewriting ---- */

static rf_status merge_ids(rf_router *r, const rf_node *lookup, rf_edge *ids)
{
    const rf_edge own = *ids;
    rf_node_spec spec = { &rf_op_hub_unique, .in = &own, .n_in = 1 };
    const char *suffix = rf_node_has(lookup, "training") ? "trained_ids" : "ids";
    RF_TRY(rf_router_add(r, lookup->in[0].node->name, suffix, spec, ids));
    r->of[lookup->id].on_hub = ids->node;
    return RF_OK;
}

/* It comes just before the first reader, so that the hub has asked for all rows before it waits for
 * any, and hands out weights in the order that they are needed. */
static rf_status add_for_client(rf_router *r, const rf_node *source, rf_edge *out)
{
    rf_hub_role role = r->of[source->id].role;
    rf_edge in[2] = { r->rw->edges[source->id][0] };
    if (role == RF_HUB_WEIGHTS || role == RF_HUB_BUFFER) {
        const rf_node *shard = rf_shard_behind(role == RF_HUB_BUFFER ? source->in[0].node : source);
        rf_node_spec spec = { &rf_op_hub_broadcast, .in = in, .n_in = 1,
                              .marks.reads_for_group = true };
        return rf_router_add(r, shard->name, "shared", spec, out);
    }
    const rf_node *lookup = role == RF_HUB_ROWS ? source->in[0].node : source;
    in[1] = (rf_edge){ r->of[lookup->id].on_hub, 1 };
    return rf_router_add(r, in[1].node->name, "rows",
                         (rf_node_spec){ &rf_op_hub_collect, .in = in, .n_in = 2 }, out);
}

rf_status rf_router_share_reads(rf_router *r, const rf_node *old, rf_node_spec *spec, rf_edge *in)
{
    if (r->of[old->id].role == RF_HUB_LOOKUP)
        return merge_ids(r, old, &in[1]);
    const rf_node *buffer = old->def == &rf_op_refresh ? old->in[0].node : old;
    if (r->of[buffer->id].role == RF_HUB_BUFFER) {
        spec->device = r->hub;
        spec->marks.reads_for_group = true;
        return RF_OK;
    }
    for (size_t i = 0; i < old->n_in && rf_router_is_on_client(r, old); i++) {
        const rf_node *source = old->in[i].node;
        rf_hub_facts *f = &r->of[source->id];
        bool is_stale = source->def == &rf_op_shard && old->id > f->last_shared_read;
        if (f->role == RF_HUB_NONE || f->role == RF_HUB_MEAN || is_stale)
            continue;
        if (!f->for_client.node)
            RF_TRY(add_for_client(r, source, &f->for_client));
        in[i] = f->for_client;
    }
    return RF_OK;
}
