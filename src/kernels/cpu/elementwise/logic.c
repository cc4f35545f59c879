/* Element-wise comparisons, logic and selection. */
#include "kernels/cpu/elementwise/loop_body.h"

void rf_loop_equal(const rf_loop_args *args)
{
    RF_BINARY(C_DTYPES, bool, x == y);
}

void rf_loop_not_equal(const rf_loop_args *args)
{
    RF_BINARY(C_DTYPES, bool, x != y);
}

RF_VECTOR_LOOP(rf_loop_less)
{
    RF_BINARY(REALS, bool, x < y);
}

RF_VECTOR_LOOP(rf_loop_less_equal)
{
    RF_BINARY(REALS, bool, x <= y);
}

static rf_loop_args swapped(const rf_loop_args *args)
{
    return (rf_loop_args){ args->dtype, args->count, { args->in[1], args->in[0] }, args->out };
}

void rf_loop_greater(const rf_loop_args *args)
{
    rf_loop_args other_way = swapped(args);
    rf_loop_less(&other_way);
}

void rf_loop_greater_equal(const rf_loop_args *args)
{
    rf_loop_args other_way = swapped(args);
    rf_loop_less_equal(&other_way);
}

RF_VECTOR_LOOP(rf_loop_is_finite)
{
    RF_UNARY(FLOATS, bool, isfinite(x));
}

RF_VECTOR_LOOP(rf_loop_is_nan)
{
    RF_UNARY(FLOATS, bool, isnan(x));
}

RF_VECTOR_LOOP(rf_loop_is_inf)
{
    RF_UNARY(FLOATS, bool, isinf(x));
}

void rf_loop_logical_and(const rf_loop_args *args)
{
    RF_BINARY(BOOL, element, (x && y));
}

void rf_loop_logical_or(const rf_loop_args *args)
{
    RF_BINARY(BOOL, element, x || y);
}

void rf_loop_logical_not(const rf_loop_args *args)
{
    RF_UNARY(BOOL, element, !x);
}

RF_VECTOR_LOOP(rf_loop_select)
{
    const uint8_t *condition = args->in[0];
    RF_FOR_C_DTYPES(rf_dtype_in(args->dtype, RF_HALVES) ? RF_INT16 : args->dtype, {
        const element *xs = args->in[1], *ys = args->in[2];
        element *out = args->out;
        for (size_t i = 0, count = args->count; i < count; i++) {
            element x = xs[i], y = ys[i]; /* loading both makes the choice a vector blend */
            out[i] = condition[i] ? x : y;
        }
    });
}
