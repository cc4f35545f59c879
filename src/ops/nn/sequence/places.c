#include "ops/nn/sequence/places.h"

#include "ops/array/range.h"
#include "ops/math/scan.h"
#include "ops/shape.h"

rf_value rf_places(rf_graph *g, rf_value x, rf_value first)
{
    rf_shape shape = rf_value_shape(x);
    rf_value places;
    if (shape.rank > 1 && shape.dims[1] != RF_UNKNOWN) {
        places = rf_range(g, RF_INT64, 0, (double)shape.dims[1], 1);
    } else {
        rf_value length = rf_slice(g, rf_shape_of(g, x), RF_INTS(1), RF_INTS(1));
        length = rf_reshape(g, length, RF_SCALAR);
        places = rf_range_between(g, rf_scalar(g, RF_INT64, 0), length, 1);
    }
    if (first.graph == RF_NONE.graph)
        return places;
    first = rf_value_dtype(first) == RF_INT32 ? rf_cast(g, first, RF_INT64) : first;
    return rf_add(g, places, rf_ensure_shape(g, first, RF_SCALAR));
}

rf_value rf_real_places(rf_graph *g, rf_value mask)
{
    rf_value is_real = rf_cast(g, mask, RF_INT32);
    return rf_multiply(g, rf_subtract(g, rf_cumsum(g, is_real, 1), is_real), is_real);
}
