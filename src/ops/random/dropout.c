#include "ops/basic.h"
#include "ops/random/stateless.h"
#include "ops/shape.h"
#include "rankflow/layers.h"

rf_value rf_dropout(rf_graph *g, rf_value x, double rate, rf_value seed)
{
    if (!(rate >= 0 && rate < 1))
        return rf_graph_fail(
            g, rf_error(RF_ERR_ARGUMENT, "dropout: the rate is %g, outside [0, 1)", rate));
    if (!rf_dtype_in(rf_value_dtype(x), RF_FLOATS))
        return rf_graph_fail(g, rf_error(RF_ERR_TYPE, "dropout: x is %s, expected %s",
                                         rf_dtype_name(rf_value_dtype(x)),
                                         rf_dtypes_text(RF_FLOATS).text));
    rf_value y = RF_NONE;
    RF_WITH (rf_scope_name(g, "dropout")) {
        rf_value draws = rf_stateless_uniform(g, RF_FLOAT32, rf_shape_of(g, x), seed);
        draws = rf_ensure_shape(g, draws, rf_value_shape(x));
        rf_value kept = rf_greater_equal(g, draws, rf_scalar(g, RF_FLOAT32, rate));
        rf_value scaled = rf_scale(g, x, 1 / (1 - rate));
        y = rf_select(g, kept, scaled, rf_scalar_like(g, x, 0));
    }
    return y;
}
