#include "ops/nn/dense.h"

#include "ops/shape.h"

rf_value rf_reshape_after(rf_graph *g, rf_value x, rf_value like, int kept, rf_shape rest)
{
    rf_shape given = rf_value_shape(like), shape = RF_ANY_SHAPE;
    if (!rf_graph_tensor(g, like))
        return RF_NONE;
    rf_graph_fail(g, rf_shape_splice(given, kept, given.rank - kept, rest, &shape));
    int unknown = 0;
    for (int axis = 0; axis < kept; axis++)
        unknown += given.dims[axis] == RF_UNKNOWN;
    if (unknown <= 1)
        return rf_reshape(g, x, shape);
    rf_value outer = rf_slice(g, rf_shape_of(g, like), RF_INTS(0), RF_INTS(kept));
    rf_value inner = rf_shape_constant(g, rest);
    return rf_ensure_shape(g, rf_reshape_to(g, x, rf_concat(g, RF_LIST(outer, inner), 0)), shape);
}

rf_value rf_project(rf_graph *g, rf_value x, rf_value kernel, bool transpose_kernel, rf_value bias)
{
    rf_shape shape = rf_value_shape(x);
    rf_value y = shape.rank > 2 ? rf_reshape(g, x, RF_SHAPE(-1, shape.dims[shape.rank - 1])) : x;
    y = rf_matmul_transposed(g, y, kernel, false, transpose_kernel);
    if (bias.graph != RF_NONE.graph)
        y = rf_bias_add(g, y, bias);
    if (shape.rank <= 2 || !rf_value_is_valid(y))
        return y;
    return rf_reshape_after(g, y, x, shape.rank - 1, RF_SHAPE(rf_value_shape(y).dims[1]));
}
