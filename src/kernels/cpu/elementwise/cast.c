/* Conversions between dtypes. */
#include "kernels/cpu/elementwise/loop_body.h"

/* C leaves the conversion undefined outside the integer's range. */
static inline int64_t saturate(double x, int64_t low, int64_t high)
{
    if (x >= (double)high)
        return high;
    if (x <= (double)low)
        return low;
    return isnan(x) ? 0 : (int64_t)x;
}

#define CAST_TO_INTEGER(name, type, low, high)                   \
    static void name(const rf_loop_args *args)                   \
    {                                                            \
        RF_UNARY(INEXACT, type, saturate((double)x, low, high)); \
        RF_UNARY(INTEGERS, type, x);                             \
        RF_UNARY(BOOL, type, x);                                 \
    }

CAST_TO_INTEGER(to_int8, int8_t, INT8_MIN, INT8_MAX)
CAST_TO_INTEGER(to_int16, int16_t, INT16_MIN, INT16_MAX)
CAST_TO_INTEGER(to_int32, int32_t, INT32_MIN, INT32_MAX)
CAST_TO_INTEGER(to_int64, int64_t, INT64_MIN, INT64_MAX)
CAST_TO_INTEGER(to_uint8, uint8_t, 0, UINT8_MAX)

RF_VECTORIZED static void to_float32(const rf_loop_args *args)
{
    RF_UNARY(ANY_DTYPE, float, x);
}

RF_VECTORIZED static void to_float64(const rf_loop_args *args)
{
    RF_UNARY(ANY_DTYPE, double, x);
}

static void to_complex64(const rf_loop_args *args)
{
    RF_UNARY(ANY_DTYPE, float complex, x);
}

static void to_complex128(const rf_loop_args *args)
{
    RF_UNARY(ANY_DTYPE, double complex, x);
}

static void to_bool(const rf_loop_args *args)
{
    RF_UNARY(ANY_DTYPE, bool, (component)x != 0);
}

static float truncated(double x)
{
    float nearest = (float)x;
    return isfinite(nearest) && fabs(nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}

void rf_loop_truncate_to_float32(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, float, truncated(creal(x)));
}

void rf_loop_truncate_to_complex64(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, float complex, __builtin_complex(truncated(creal(x)), truncated(cimag(x))));
}

rf_loop *rf_loop_cast_to(rf_dtype dtype)
{
    static rf_loop *const loops[] = {
        [RF_FLOAT32] = to_float32,       [RF_FLOAT64] = to_float64, [RF_INT8] = to_int8,
        [RF_INT16] = to_int16,           [RF_INT32] = to_int32,     [RF_INT64] = to_int64,
        [RF_UINT8] = to_uint8,           [RF_BOOL] = to_bool,       [RF_COMPLEX64] = to_complex64,
        [RF_COMPLEX128] = to_complex128,
    };
    return loops[dtype];
}
