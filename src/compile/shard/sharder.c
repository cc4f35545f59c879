#include "compile/shard/sharder.h"

#include <string.h>

#include "compile/shard/route_ops.h"
#include "ops/basic.h"

static rf_cuts cuts_of(const rf_sharder *s, const rf_node *node)
{
    const rf_node *variable = s->of[node->id].variable;
    return variable ? s->of[variable->id].cuts : (rf_cuts){ 0 };
}

bool rf_sharder_is_cut_like(const rf_sharder *s, const rf_node *node, const rf_node *variable)
{
    rf_cuts a = cuts_of(s, node), b = cuts_of(s, variable);
    return a.count && a.count == b.count && memcmp(a.at, b.at, a.count * sizeof *a.at) == 0;
}

const rf_node *rf_sharder_written(const rf_sharder *s, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_REF && s->of[node->in[i].node->id].cuts.count)
            return node->in[i].node;
    return NULL;
}

rf_status rf_sharder_reserve(rf_sharder *s, const rf_node *old, rf_form form,
                             const rf_node *variable, size_t count)
{
    rf_shard_facts *f = &s->of[old->id];
    f->form = form;
    f->variable = variable;
    f->parts = (rf_node_list){ rf_pool_alloc(&s->rw->pool, count, sizeof(rf_node *)), count };
    if (form != RF_FORM_VARIABLE)
        s->rw->nodes[old->id] = f->parts;
    return f->parts.at ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_sharder_add_shard(rf_sharder *s, const rf_node *variable, rf_cut cut,
                               rf_strided_rows window, rf_edge *out)
{
    const rf_table_traits table = rf_node_table_traits(variable);
    rf_node_spec spec = {
        .def = &rf_op_shard,
        .device = rf_sharder_device(s, cut),
        .attrs = RF_SHARD_ATTRS(variable->name, &variable->out[0], cut.rows, window, &table),
    };
    const char *suffix = rf_pool_format(&s->rw->pool, "rows%lld-%lld", (long long)window.first,
                                        (long long)rf_strided_rows_end(window));
    return rf_rewrite_add(s->rw, variable->name, suffix, spec, out);
}

/* ---- Whole tensors ---- */

rf_edge *rf_sharder_outputs(rf_sharder *s, rf_node_list nodes, int index, size_t before)
{
    rf_edge *edges = rf_pool_alloc(&s->rw->pool, before + nodes.count, sizeof *edges);
    for (size_t i = 0; edges && i < nodes.count; i++)
        edges[before + i] = (rf_edge){ nodes.at[i], index };
    return edges;
}

/* `parts` hold the rows of one cut after another. */
static rf_status add_join(rf_sharder *s, const rf_node *old, const rf_edge *parts, size_t count,
                          rf_device device, rf_edge *out)
{
    if (count == 1) {
        *out = parts[0];
        return RF_OK;
    }
    int64_t stride = s->of[s->of[old->id].variable->id].cuts.at[0].rows.stride;
    rf_node_spec spec = {
        .def = stride > 1 ? &rf_op_interleave : &rf_op_join,
        .device = device,
        .in = parts,
        .n_in = count,
        .attrs = RF_ATTRS(RF_ATTR_SHAPE("shape", old->out[0].shape), RF_ATTR_INT("stride", stride)),
    };
    return rf_rewrite_add(s->rw, old->name, "whole", spec, out);
}

/* Shards are otherwise sent as early as their last write allows, ahead of the reader's turn. */
static rf_status read_after(rf_sharder *s, const rf_node *variable, const rf_node *reader,
                            rf_edge *out)
{
    rf_node_list shards = s->of[variable->id].parts;
    rf_edge *reads = rf_sharder_outputs(s, shards, 0, 0);
    if (!reads)
        return RF_ERR_MEMORY;
    rf_node_spec spec = { .def = &rf_op_identity, .n_in = 1 };
    RF_TRY(rf_rewrite_controls(s->rw, reader, &spec.after));
    for (size_t i = 0; i < shards.count; i++) {
        spec.in = &(rf_edge){ shards.at[i], 0 };
        spec.device = shards.at[i]->device;
        RF_TRY(rf_rewrite_add(s->rw, variable->name, "read", spec, &reads[i]));
    }
    return add_join(s, variable, reads, shards.count, reader->device, out);
}

static rf_status join_parts(rf_sharder *s, rf_edge old, rf_device device, rf_edge *out)
{
    const rf_shard_facts *f = &s->of[old.node->id];
    rf_edge *in = rf_sharder_outputs(s, f->parts, old.index, 1);
    if (!in)
        return RF_ERR_MEMORY;
    if (f->form != RF_FORM_LOOKUP)
        return add_join(s, old.node, in + 1, f->parts.count, device, out);
    in[0] = f->places;
    rf_node_spec spec = {
        .def = &rf_op_collect, .device = device, .in = in, .n_in = 1 + f->parts.count
    };
    return rf_rewrite_add(s->rw, old.node->name, "whole", spec, out);
}

rf_status rf_sharder_whole(rf_sharder *s, rf_edge old, const rf_node *reader, rf_edge *out)
{
    rf_shard_facts *f = &s->of[old.node->id];
    *out = s->rw->edges[old.node->id][old.index];
    if (out->node)
        return RF_OK;
    if (f->form == RF_FORM_DEALT)
        return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                      "\"%s\" is shared out over servers and workers, so only "
                                      "element-wise ops and updates can take it",
                                      rf_edge_name(old)),
                             reader);

    int task = rf_sharder_task(s, reader);
    bool is_local = f->cuts.count == 1 && f->cuts.at[0].task == task;
    if (f->form == RF_FORM_VARIABLE && reader->after.count && !is_local)
        return read_after(s, old.node, reader, out);
    if (!f->joined.node || rf_sharder_task(s, f->joined.node) != task)
        RF_TRY(join_parts(s, old, reader->device, &f->joined));
    *out = f->joined;
    return RF_OK;
}
