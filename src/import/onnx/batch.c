#include "import/onnx/batch.h"

#include <string.h>

#include "graph/copy.h"
#include "ops/array/gather.h"

#define MAX_PROOF_NODES 64

int rf_batch_axis(const rf_rule_call *c, size_t input)
{
    int axis = -1;
    if (!c->fixed_batch || !rf_rule_has(c, input))
        return -1;
    for (int i = 0; i < c->in[input].for_any_batch.rank; i++) {
        if (c->in[input].for_any_batch.dims[i] != RF_UNKNOWN)
            continue;
        if (axis >= 0)
            return -1;
        axis = i;
    }
    return axis;
}

static int64_t product(rf_shape shape, int first, int end)
{
    return (int64_t)rf_shape_product(shape, first, end);
}

/* With a batch of 1, several axes may do. One of length 1 is the batch itself. Failing that, the
 * batch joins the axis after it, as in [1, T, E] to [T, E], unless that is the last, the features,
 * as in [T, 1, E] to [T, E]. */
static int choose_axis(rf_shape to, int64_t outer, int64_t batch)
{
    int best = -1;
    for (int i = 0; i < to.rank; i++) {
        int64_t before = product(to, 0, i);
        if (outer % before != 0 || to.dims[i] % batch != 0 || to.dims[i] / batch % (outer / before))
            continue;
        if (to.dims[i] == batch && before == outer)
            return i;
        if (best < 0 || (before == outer && i + 1 < to.rank))
            best = i;
    }
    return best;
}

bool rf_batch_free_reshape(rf_rule_call *c, rf_shape *to)
{
    int axis = rf_batch_axis(c, 0), open = -1;
    if (axis < 0 || rf_rule_has_failed(c) || rf_shape_check(*to) != RF_OK)
        return false;
    rf_shape from = c->in[0].for_any_batch, fixed = *to;
    int64_t outer = product(from, 0, axis) * RF_MAX(c->in[0].operand->merged_after, 1);
    int64_t count = c->in[0].per_example;
    if (__builtin_mul_overflow(count, c->fixed_batch, &count) || count <= 0 || !outer)
        return false;
    for (int i = 0; i < to->rank; i++)
        open = to->dims[i] == RF_UNKNOWN ? i : open;
    if (open >= 0 && product(*to, 0, to->rank))
        fixed.dims[open] = count / product(*to, 0, to->rank);
    int chosen = rf_shape_count(fixed) == count ? choose_axis(fixed, outer, c->fixed_batch) : -1;
    if (chosen < 0)
        return false;
    bool is_merged = fixed.dims[chosen] != c->fixed_batch;
    c->out[0].merged_after = is_merged ? outer / product(fixed, 0, chosen) : 0;
    *to = fixed;
    to->dims[chosen] = RF_UNKNOWN;
    return true;
}

void rf_batch_free_expansion(const rf_rule_call *c, rf_shape *to)
{
    int axis = rf_batch_axis(c, 0), aligned = axis + to->rank - c->in[0].for_any_batch.rank;
    if (axis < 0 || aligned < 0)
        return;
    int64_t others = product(c->in[0].for_any_batch, 0, c->in[0].for_any_batch.rank);
    if (others && to->dims[aligned] % c->fixed_batch == 0 &&
        to->dims[aligned] / c->fixed_batch == c->in[0].per_example / others)
        to->dims[aligned] = 1;
}

/* ---- Tensors that have the file's batch size, and the same for each example ---- */

static bool has_equal_slices(const rf_tensor *x, int axis)
{
    size_t run = rf_shape_product(x->shape, axis + 1, x->shape.rank) * rf_dtype_size(x->dtype);
    size_t block = run * (size_t)x->shape.dims[axis];
    const char *bytes = x->data;
    for (size_t at = 0; at < rf_tensor_bytes(x); at += block)
        if (memcmp(bytes + at, bytes + at + run, block - run) != 0)
            return false;
    return true;
}

/* Whether that can be proved for axis `back`, counted from the last, within *budget nodes. */
static bool is_same_along(rf_edge edge, int back, int *budget)
{
    const rf_tensor *x = rf_edge_tensor(edge);
    const rf_node *node = edge.node;
    int axis = x->shape.rank - 1 - back;
    if (x->shape.rank == RF_UNKNOWN || --*budget < 0)
        return false;
    if (axis < 0 || x->shape.dims[axis] == 1 || RF_NODE_OP_IS(node, "Fill"))
        return true;
    if (x->data)
        return has_equal_slices(x, axis);
    int first_rank = node->n_in ? rf_edge_tensor(node->in[0])->shape.rank : 0;
    if (RF_NODE_OP_IS(node, "BroadcastTo", "Identity", "BiasAdd"))
        return (back || !RF_NODE_OP_IS(node, "BiasAdd")) &&
               is_same_along(node->in[0], back, budget);
    if (RF_NODE_OP_IS(node, "MatMul", "BatchMatMulV2"))
        return back && rf_edge_tensor(node->in[1])->shape.rank == 2 &&
               !rf_attrs_int(node->attrs, "transpose_a", 0) &&
               is_same_along(node->in[0], back, budget);
    if (rf_node_gathers_rows(node))
        return back >= first_rank - 1 && is_same_along(node->in[1], back - first_rank + 1, budget);
    bool is_same = rf_node_is(node, RF_OP_ELEMENTWISE) || RF_NODE_OP_IS(node, "AddV2", "Mul");
    for (size_t i = 0; is_same && i < node->n_in; i++)
        is_same = is_same_along(node->in[i], back, budget);
    return is_same && node->n_in;
}

rf_value rf_batch_narrow(rf_rule_call *c, rf_value x, int back)
{
    rf_shape shape = rf_value_shape(x);
    int axis = shape.rank - 1 - back, budget = MAX_PROOF_NODES;
    if (rf_rule_has_failed(c) || axis < 0 || c->fixed_batch < 2 || !rf_shape_is_known(shape) ||
        shape.dims[axis] != c->fixed_batch ||
        !is_same_along((rf_edge){ c->g->nodes.at[x.node], x.output }, back, &budget))
        return x;
    return rf_rule_cut(c, x, axis, 0, 1, 1);
}

rf_value rf_batch_operand(rf_rule_call *c, size_t input)
{
    rf_value x = rf_rule_input(c, input);
    if (rf_rule_has_failed(c) || !rf_shape_is_known(c->in[input].for_any_batch))
        return x;
    for (size_t other = 0; other < c->node->n_input; other++) {
        int axis = rf_batch_axis(c, other);
        if (axis == 0 || (axis > 0 && !c->last_rank))
            x = rf_batch_narrow(c, x, c->in[other].for_any_batch.rank - 1 - axis);
    }
    return x;
}

rf_value rf_batch_repeat_like(rf_rule_call *c, rf_value x, rf_value like, int axis)
{
    rf_shape shape = rf_rule_shape(c, x);
    if (axis >= shape.rank)
        return x;
    rf_value one = rf_batch_narrow(c, x, shape.rank - 1 - axis), lengths[RF_MAX_RANK];
    if (rf_value_shape(one).dims[axis] != 1)
        return x;
    for (int i = 0; i < shape.rank; i++)
        lengths[i] = rf_rule_dimension(c, i == axis ? like : x, i);
    shape.dims[axis] = RF_UNKNOWN;
    x = rf_broadcast_to(c->g, one, rf_stack(c->g, lengths, (size_t)shape.rank, 0));
    return rf_ensure_shape(c->g, x, shape);
}
