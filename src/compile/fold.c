/* Small results of constants and of shapes are known as soon as their node is added. Folding makes
 * constants of them, and sweeping drops the nodes that only they needed. */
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

rf_status rf_fold(rf_rewrite *rw, const void *context)
{
    (void)context;
    for (size_t id = 0; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        if (!can_fold(rw, node)) {
            RF_TRY(rf_rewrite_copy(rw, node));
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
        live[id] |= rf_op_def_has_effect(node->def) || rf_node_has(node, RF_TARGET_ATTR);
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
