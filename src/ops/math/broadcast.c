/* The rule of broadcasting, and undoing it in a gradient. The axes to sum are worked out while the
 * graph is built if the shapes tell them, and otherwise by a BroadcastGradientArgs node, which
 * plans fold. */
#include "ops/math/elementwise.h"
#include "ops/math/reduce.h"
#include "ops/shape.h"

/* Position 1 is the last axis. Axes that a shape lacks have length 1. */
static int64_t dim_from_end(const rf_shape *shape, int position)
{
    return position <= shape->rank ? shape->dims[shape->rank - position] : 1;
}

rf_status rf_shape_broadcast(rf_shape a, rf_shape b, rf_shape *out)
{
    rf_shape both = { .rank = RF_MAX(a.rank, b.rank) };
    if (a.rank == RF_UNKNOWN || b.rank == RF_UNKNOWN)
        both = RF_ANY_SHAPE;
    for (int i = 1; i <= both.rank; i++) {
        int64_t in_a = dim_from_end(&a, i), in_b = dim_from_end(&b, i);
        bool a_yields = in_a == 1 || (in_a == RF_UNKNOWN && in_b != 1);
        if (!a_yields && in_a != in_b && in_b != 1 && in_b != RF_UNKNOWN)
            return rf_error(RF_ERR_SHAPE, "the shapes %s and %s do not broadcast",
                            rf_shape_text(a).text, rf_shape_text(b).text);
        both.dims[both.rank - i] = a_yields ? in_b : in_a;
    }
    *out = both;
    return RF_OK;
}

/* ---- BroadcastGradientArgs: for two shapes, the axes along which each may be repeated ---- */

static rf_status find_repeated_axes(const rf_tensor *in, rf_ints axes[2])
{
    rf_shape shapes[2], both;
    RF_TRY(rf_shape_read_sizes(&in[0], "s0", &shapes[0]));
    RF_TRY(rf_shape_read_sizes(&in[1], "s1", &shapes[1]));
    RF_TRY(rf_shape_broadcast(shapes[0], shapes[1], &both));
    bool same = rf_shape_equal(shapes[0], shapes[1]);
    for (size_t k = 0; k < 2; k++) {
        axes[k].count = 0;
        for (int i = 0; i < both.rank && !same; i++)
            if (dim_from_end(&shapes[k], both.rank - i) == 1)
                axes[k].at[axes[k].count++] = i;
    }
    return RF_OK;
}

static rf_status infer_gradient_args(const rf_infer_args *args)
{
    rf_ints axes[2];
    RF_TRY(find_repeated_axes(args->in, axes));
    bool known = args->in[0].data && args->in[1].data;
    for (size_t k = 0; k < 2; k++)
        args->out[k] =
            (rf_tensor){ args->in[0].dtype, RF_SHAPE(known ? axes[k].count : RF_UNKNOWN), NULL };
    return RF_OK;
}

static rf_status compute_gradient_args(const rf_kernel_args *args)
{
    rf_ints axes[2];
    RF_TRY(find_repeated_axes(args->in, axes));
    for (size_t k = 0; k < 2; k++)
        for (int i = 0; i < axes[k].count; i++)
            RF_TRY(rf_index_store(&args->out[k], (size_t)i, axes[k].at[i]));
    return RF_OK;
}

static const rf_op_def op_broadcast_gradient_args = {
    .name = "BroadcastGradientArgs",
    .symbol = "broadcast_gradient_args",
    .inputs = { { "s0", "T", RF_INDICES, RF_INPUT_CONST },
                { "s1", "T", RF_INDICES, RF_INPUT_CONST } },
    .n_outputs = 2,
    .infer = infer_gradient_args,
    .compute = compute_gradient_args,
};
RF_REGISTER_OP(op_broadcast_gradient_args)

/* ---- Builders ---- */

/* Lists the axes of `whole` that `part` lacks or is repeated along, if the shapes decide that. */
static bool decide_axes(rf_shape whole, rf_shape part, rf_ints *axes)
{
    if (whole.rank == RF_UNKNOWN || part.rank == RF_UNKNOWN)
        return false;
    axes->count = 0;
    for (int i = 0, lacking = whole.rank - part.rank; i < whole.rank; i++) {
        int64_t dim = dim_from_end(&part, whole.rank - i);
        if (dim == RF_UNKNOWN && whole.dims[i] != 1)
            return false;
        if (i < lacking || (dim == 1 && whole.dims[i] != 1))
            axes->at[axes->count++] = i;
    }
    return true;
}

rf_value rf_sum_to_shape_of(rf_graph *g, rf_value dy, rf_value x)
{
    rf_shape whole = rf_value_shape(dy), part = rf_value_shape(x);
    rf_ints axes;
    if (decide_axes(whole, part, &axes)) {
        int lacking = whole.rank - part.rank;
        if (axes.count == 0)
            return dy;
        rf_value sum = rf_reduce_sum(g, dy, axes, lacking == 0);
        return lacking == 0 || lacking == axes.count ? sum
                                                     : rf_reshape_to(g, sum, rf_shape_of(g, x));
    }
    rf_value x_shape = rf_shape_of(g, x);
    rf_value dy_shape = rf_shape_of(g, dy);
    rf_value repeated =
        rf_graph_add(g, &op_broadcast_gradient_args, NULL, RF_LIST(x_shape, dy_shape), NULL);
    return rf_reshape_to(g, rf_sum_over(g, dy, repeated, false), x_shape);
}

/* Whether broadcasting with `other` could repeat a tensor of `shape`, or give it more axes. */
static bool may_enlarge(rf_shape other, rf_shape shape)
{
    if (other.rank == RF_UNKNOWN || other.rank > RF_MAX(shape.rank, 0))
        return true;
    for (int i = 1; i <= other.rank; i++) {
        int64_t dim = dim_from_end(&shape, i);
        if (dim_from_end(&other, i) != 1 && (dim == 1 || dim == RF_UNKNOWN))
            return true;
    }
    return false;
}

rf_value rf_unbroadcast(rf_graph *g, const rf_grad_args *args, size_t index, rf_value dy)
{
    rf_value x = args->in[index];
    for (size_t i = 0; i < args->n_in; i++) {
        rf_value other = args->in[i];
        bool is_x = other.node == x.node && other.output == x.output;
        if (!is_x && may_enlarge(rf_value_shape(other), rf_value_shape(x)))
            return rf_sum_to_shape_of(g, dy, x);
    }
    return dy;
}
