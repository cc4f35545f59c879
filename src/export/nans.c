#include "export/nans.h"

#include <math.h>

#include "rankflow/debug.h"
#include "rankflow/ops.h"

/* ---- Finding ---- */

static bool is_finite(const rf_tensor *constant)
{
    size_t count = rf_dtype_in(constant->dtype, RF_FLOATS) ? rf_tensor_count(constant) : 0;
    for (size_t i = 0; i < count; i++)
        if (!isfinite(rf_tensor_at(constant, (int64_t)i)))
            return false;
    return true;
}

static bool may_be_zero(const rf_tensor *divisor)
{
    if (!divisor->data || !rf_dtype_in(divisor->dtype, RF_FLOATS))
        return true;
    for (size_t i = 0; i < rf_tensor_count(divisor); i++)
        if (rf_tensor_at(divisor, (int64_t)i) == 0)
            return true;
    return false;
}

static bool may_make_nan(const rf_node *node)
{
    if (node->n_out == 1 && node->out[0].data)
        return !is_finite(node->out);
    if (RF_NODE_OP_IS(node, "Div", "FloorDiv", "FloorMod", "Mod", "RealDiv", "TruncateDiv",
                      "Xdivy"))
        return may_be_zero(rf_edge_tensor(node->in[1]));
    if (RF_NODE_OP_IS(node, "Max", "Mean", "Min")) /* of nothing */
        return rf_shape_count(rf_shape_with_rows(rf_edge_tensor(node->in[0])->shape, 1)) == 0;
    return RF_NODE_OP_IS(node, "Exp", "Expm1", "Log", "Log1p", "Pow", "Reciprocal", "Rsqrt", "Sqrt",
                         "Xlogy");
}

bool *rf_find_possible_nans(const rf_graph *g, rf_pool *pool)
{
    bool *may_be_nan = rf_pool_alloc(pool, g->nodes.count, sizeof *may_be_nan);
    for (size_t id = 0; may_be_nan && id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        may_be_nan[id] = may_make_nan(node);
        bool is_known = node->n_out == 1 && node->out[0].data;
        for (size_t i = 0; !is_known && i < node->n_in; i++)
            may_be_nan[id] |= may_be_nan[node->in[i].node->id];
    }
    return may_be_nan;
}

/* ---- Guarding TensorFlow's kernels ---- */

/* For each window of the pooling, whether the condition holds for some pixel. */
static rf_value any_in_window(rf_graph *g, const rf_node *pooling, rf_value condition)
{
    rf_dtype dtype = pooling->out[0].dtype;
    rf_value ones = rf_cast(g, condition, dtype);
    rf_value most = rf_graph_add(g, pooling->def, NULL, &ones, 1, pooling->attrs);
    return rf_greater(g, most, rf_scalar(g, dtype, 0));
}

/* The kernel may pass over NaNs, and gives the least finite number for a window of -inf. */
static rf_value guard_max_pool(rf_graph *g, const rf_node *old, rf_value x, rf_value y)
{
    rf_value least = rf_scalar(g, old->out[0].dtype, -INFINITY);
    rf_value has_more = any_in_window(g, old, rf_greater(g, x, least));
    rf_value has_nan = any_in_window(g, old, rf_not_equal(g, x, x));
    y = rf_select(g, has_more, y, least);
    return rf_select(g, has_nan, rf_scalar(g, old->out[0].dtype, NAN), y);
}

/* A row is NaN throughout if one of its logits less the largest is. */
static rf_value guard_softmax(rf_graph *g, rf_value x, rf_value y)
{
    rf_value shifted = rf_subtract(g, x, rf_reduce_max(g, x, RF_INTS(-1), true));
    rf_value sums = rf_reduce_sum(g, shifted, RF_INTS(-1), true);
    return rf_select(g, rf_not_equal(g, sums, sums), sums, y);
}

void rf_guard_for_tensorflow(rf_copy *copy, const rf_node *old, rf_value x)
{
    if (!RF_NODE_OP_IS(old, "MaxPool", "Softmax") || !rf_dtype_in(old->out[0].dtype, RF_FLOATS))
        return;
    rf_graph *g = copy->to;
    rf_value y = copy->outputs[old->id][0];
    if (!rf_value_is_valid(y))
        return;
    RF_WITH (rf_scope_name(g, g->nodes.at[y.node]->name))
        rf_copy_set(copy, old, 0,
                    RF_NODE_OP_IS(old, "MaxPool") ? guard_max_pool(g, old, x, y)
                                                  : guard_softmax(g, x, y));
}
