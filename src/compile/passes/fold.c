/* Small results of constants and of shapes are known as soon as their node is added. Folding makes
 * constants of them, and sweeping drops the nodes that only they needed. A sum that has nothing to
 * add becomes a view. */
#include <string.h>

#include "compile/passes.h"

/* A known node still runs if it passes on a control dependency. */
static bool can_fold(const rf_rewrite *rw, const rf_node *node)
{
    if (!node->n_in || !node->n_out || !node->out[0].data || node->after.count)
        return false;
    if (rw->target->check_numerics)
        for (size_t i = 0; i < node->n_out; i++)
            if (rf_tensor_find_non_finite(&node->out[i]) >= 0)
                return false;
    for (size_t i = 0; i < node->n_in && !rf_node_is(node, RF_OP_SHAPE_ONLY); i++)
        if (!rf_node_is_free_constant(rw->edges[node->in[i].node->id][node->in[i].index].node))
            return false;
    return true;
}

/* A gradient is summed over any axes along which its input may have been broadcast. Now that the
 * shapes are known, there are often none. */
static bool sums_single_terms(const rf_node *node)
{
    return strcmp(node->def->name, "Sum") == 0 && !node->varies &&
           rf_tensor_count(node->out) == rf_tensor_count(rf_edge_tensor(node->in[0]));
}

/* The axes are dropped only if they pass on no control dependency. */
static rf_status add_view(rf_rewrite *rw, const rf_node *sum)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(rw, sum, &spec, &in));
    if (!rf_node_is_free_constant(in[1].node))
        return rf_rewrite_replace(rw, sum, &spec);
    rf_shape shape = sum->out[0].shape;
    rf_tensor dims = { RF_INT64, RF_SHAPE(shape.rank), shape.dims };
    RF_TRY(rf_rewrite_add_const(rw, sum->name, "shape", &dims, sum->device, &in[1]));
    spec.def = rf_op_def_find("Reshape");
    spec.attrs = NULL;
    spec.marks.follows = NULL;
    return rf_rewrite_replace(rw, sum, &spec);
}

rf_status rf_fold(rf_rewrite *rw, const void *context)
{
    (void)context;
    for (size_t id = 0; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        if (!can_fold(rw, node)) {
            bool is_view = sums_single_terms(node) && !rw->target->check_numerics;
            RF_TRY(is_view ? add_view(rw, node) : rf_rewrite_copy(rw, node));
            continue;
        }
        for (size_t i = 0; i < node->n_out; i++)
            RF_TRY(rf_rewrite_add_const(rw, node->name, "folded", &node->out[i], node->device,
                                        &rw->edges[id][i]));
    }
    return RF_OK;
}

rf_status rf_sweep(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    bool *live = rf_pool_alloc(&rw->pool, count, sizeof *live);
    if (!live)
        return RF_ERR_MEMORY;
    for (size_t id = count; id-- > 0;) {
        const rf_node *node = rw->from->nodes.at[id];
        live[id] |= rf_op_def_has_effect(node->def) || node->marks.is_target;
        for (size_t i = 0; live[id] && i < node->n_in; i++)
            live[node->in[i].node->id] = true;
        for (size_t i = 0; live[id] && i < node->after.count; i++)
            live[node->after.at[i]->id] = true;
    }
    for (size_t id = 0; id < count; id++)
        if (live[id])
            RF_TRY(rf_rewrite_copy(rw, rw->from->nodes.at[id]));
    return RF_OK;
}
