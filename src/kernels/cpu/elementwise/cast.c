/* Conversions between dtypes. */
#include "kernels/cpu/elementwise/cast.h"

#include "kernels/cpu/elementwise/bfloat16.h"
#include "kernels/cpu/elementwise/loop_body.h"

#define FLOATS_AT_A_TIME 1024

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
    RF_UNARY(C_DTYPES, float, x);
}

RF_VECTORIZED static void to_float64(const rf_loop_args *args)
{
    RF_UNARY(C_DTYPES, double, x);
}

static void to_complex64(const rf_loop_args *args)
{
    RF_UNARY(C_DTYPES, float complex, x);
}

static void to_complex128(const rf_loop_args *args)
{
    RF_UNARY(C_DTYPES, double complex, x);
}

static void to_bool(const rf_loop_args *args)
{
    RF_UNARY(C_DTYPES, bool, (component)x != 0);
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

static rf_loop *between_c_dtypes(rf_dtype dtype)
{
    static rf_loop *const loops[] = {
        [RF_FLOAT32] = to_float32,       [RF_FLOAT64] = to_float64, [RF_INT8] = to_int8,
        [RF_INT16] = to_int16,           [RF_INT32] = to_int32,     [RF_INT64] = to_int64,
        [RF_UINT8] = to_uint8,           [RF_BOOL] = to_bool,       [RF_COMPLEX64] = to_complex64,
        [RF_COMPLEX128] = to_complex128,
    };
    return loops[dtype];
}

/* ---- Halves. They go by way of float32, as in TensorFlow and PyTorch. ---- */

/* To the nearest, with ties to even. A NaN stays a NaN. */
static uint16_t float16_of(float x)
{
    const union {
        float value;
        uint32_t bits;
    } wide = { x };
    uint32_t sign = wide.bits >> 16 & 0x8000, magnitude = wide.bits & 0x7fffffff, half;
    if (isnan(x))
        half = 0x7e00 | (magnitude >> 13 & 0x3ff);
    else if (fabs(x) >= 65520) /* halfway from the largest to 2^16 */
        half = 0x7c00;
    else if (fabs(x) < 0x1p-14F)
        half = (uint32_t)rint(fabs(x) * 0x1p24F);
    else
        half = (magnitude - ((127U - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    return (uint16_t)(sign | half);
}

static void widen(rf_dtype from, const void *in, size_t count, float *out)
{
    if (from == RF_BFLOAT16)
        rf_bfloat16_widen(in, count, out);
    else if (from == RF_FLOAT16)
        for (size_t i = 0; i < count; i++)
            out[i] = rf_half_value(from, ((const uint16_t *)in)[i]);
    else
        to_float32(&(rf_loop_args){ from, count, { in }, out });
}

static void narrow(const float *in, size_t count, rf_dtype to, void *out)
{
    if (to == RF_BFLOAT16)
        rf_bfloat16_narrow(in, count, out);
    else if (to == RF_FLOAT16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)out)[i] = float16_of(in[i]);
    else
        between_c_dtypes(to)(&(rf_loop_args){ RF_FLOAT32, count, { in }, out });
}

static void cast(const rf_loop_args *args, rf_dtype to)
{
    if (!rf_dtype_in(args->dtype, RF_HALVES) && !rf_dtype_in(to, RF_HALVES)) {
        between_c_dtypes(to)(args);
        return;
    }
    float floats[FLOATS_AT_A_TIME] = { 0 };
    for (size_t at = 0; at < args->count; at += FLOATS_AT_A_TIME) {
        size_t count = RF_MIN(args->count - at, FLOATS_AT_A_TIME);
        widen(args->dtype, (const char *)args->in[0] + at * rf_dtype_size(args->dtype), count,
              floats);
        narrow(floats, count, to, (char *)args->out + at * rf_dtype_size(to));
    }
}

/* ---- From any dtype ---- */

/* clang-format off */
#define EACH_DTYPE(each)                                                                      \
    each(FLOAT32) each(FLOAT64) each(BFLOAT16) each(FLOAT16) each(COMPLEX64) each(COMPLEX128) \
    each(INT8) each(INT16) each(INT32) each(INT64) each(UINT8) each(BOOL)
#define DEFINE(dtype) static void to_##dtype(const rf_loop_args *args) { cast(args, RF_##dtype); }
#define LIST(dtype) [RF_##dtype] = to_##dtype,
/* clang-format on */

EACH_DTYPE(DEFINE)

rf_loop *rf_loop_cast_to(rf_dtype dtype)
{
    static rf_loop *const loops[] = { EACH_DTYPE(LIST) };
    return loops[dtype];
}

rf_element rf_element_of(rf_dtype dtype, double value)
{
    rf_element element = { { 0 } };
    cast(&(rf_loop_args){ RF_FLOAT64, 1, { &value }, element.bytes }, dtype);
    return element;
}

void rf_cast_tensor(const rf_tensor *from, const rf_tensor *to)
{
    cast(&(rf_loop_args){ from->dtype, rf_tensor_count(from), { from->data }, to->data },
         to->dtype);
}
