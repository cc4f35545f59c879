#include "ops/compose.h"

#include "ops/array/range.h"
#include "rankflow/training.h"

rf_value rf_length_of(rf_graph *g, rf_value x, int axis)
{
    rf_shape shape = rf_value_shape(x);
    if (shape.rank == RF_UNKNOWN) {
        rf_value place = axis < 0 ? rf_shift(g, rf_rank_of(g, x), axis) : rf_int64(g, axis);
        return rf_gather(g, rf_shape_of(g, x), place, 0);
    }
    rf_status status = rf_axis_resolve(axis, shape.rank, &axis);
    if (status != RF_OK)
        return rf_graph_fail(g, status);
    if (shape.dims[axis] == RF_UNKNOWN)
        return rf_gather(g, rf_shape_of(g, x), rf_int64(g, axis), 0);
    return rf_int64(g, shape.dims[axis]);
}

rf_value rf_leading_shape(rf_graph *g, rf_value x, int dropped)
{
    rf_value shape = rf_shape_of(g, x), first = rf_shape_constant(g, RF_SHAPE(0));
    rf_value count = rf_expand_dims(g, rf_shift(g, rf_rank_of(g, x), -dropped), 0);
    return RF_APPLY(g, "Slice", NULL, shape, first, count);
}

rf_value rf_reshape_to_lengths(rf_graph *g, rf_value x, const rf_value *lengths, size_t count)
{
    if (count > RF_MAX_RANK)
        return rf_graph_fail(g, rf_error(RF_ERR_SHAPE,
                                         "it needs a tensor of %zu axes, past the %d "
                                         "that one may have",
                                         count, RF_MAX_RANK));
    rf_shape known = { .rank = (int)count };
    size_t unknown = 0;
    for (size_t i = 0; i < count; i++) {
        const rf_tensor *length = rf_graph_tensor(g, lengths[i]);
        known.dims[i] = length && length->data ? rf_tensor_int(length, 0) : RF_UNKNOWN;
        unknown += known.dims[i] == RF_UNKNOWN;
    }
    if (!unknown)
        return rf_shape_equal(known, rf_value_shape(x)) ? x : rf_reshape(g, x, known);
    return rf_ensure_shape(g, rf_reshape_to(g, x, rf_stack(g, lengths, count, 0)), known);
}

rf_value rf_positions(rf_graph *g, rf_value length, int trailing)
{
    rf_value positions = rf_range_between(g, rf_int64(g, 0), length, 1);
    for (int i = 0; i < trailing; i++)
        positions = rf_expand_dims(g, positions, -1);
    return positions;
}

rf_value rf_zeros_of_shape(rf_graph *g, rf_value shape, rf_value like)
{
    rf_value zero = rf_scalar_like(g, like, 0);
    return RF_APPLY(g, "Fill", NULL, shape, zero);
}

rf_value rf_pull_back(rf_graph *g, rf_value y, rf_value dy, rf_value x)
{
    dy = rf_ensure_shape(g, dy, rf_value_shape(y));
    dy = rf_reshape_to(g, dy, rf_shape_of(g, y)); /* so that a wrong shape does not broadcast */
    rf_value dx = RF_NONE;
    (void)rf_gradients(g, rf_multiply(g, y, dy), &x, 1, &dx); /* the graph keeps a failure */
    return dx;
}
