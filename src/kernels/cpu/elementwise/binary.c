/* Element-wise arithmetic on two arrays. */
#include "kernels/cpu/elementwise/loop_body.h"

RF_VECTOR_LOOP(rf_loop_add)
{
    RF_BINARY(INEXACT, element, x + y);
    RF_BINARY(INTEGERS, element, RF_WRAPPING(x) + RF_WRAPPING(y));
}

RF_VECTOR_LOOP(rf_loop_subtract)
{
    RF_BINARY(INEXACT, element, x - y);
    RF_BINARY(INTEGERS, element, RF_WRAPPING(x) - RF_WRAPPING(y));
}

RF_VECTOR_LOOP(rf_loop_multiply)
{
    RF_BINARY(INEXACT, element, (x * y));
    RF_BINARY(INTEGERS, element, RF_WRAPPING(x) * RF_WRAPPING(y));
}

RF_VECTOR_LOOP(rf_loop_divide)
{
    RF_BINARY(INEXACT, element, x / y);
}

RF_VECTOR_LOOP(rf_loop_div_no_nan)
{
    RF_BINARY(INEXACT, element, y == 0 ? 0 : x / y);
}

RF_VECTOR_LOOP(rf_loop_mul_no_nan)
{
    RF_BINARY(INEXACT, element, y == 0 ? 0 : x * y);
}

void rf_loop_xdivy(const rf_loop_args *args)
{
    RF_BINARY(INEXACT, element, x == 0 ? 0 : x / y);
}

void rf_loop_xlogy(const rf_loop_args *args)
{
    RF_BINARY(INEXACT, element, x == 0 ? 0 : x * log(y));
}

void rf_loop_atan2(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, atan2(x, y));
}

/* A divisor of -1 is set apart here and below, since dividing INT64_MIN by it traps. */
static int64_t quotient(int64_t x, int64_t y)
{
    return y == -1 ? (int64_t)-RF_WRAPPING(x) : x / y;
}

static int64_t rest_of(int64_t x, int64_t y)
{
    return y == -1 ? 0 : x % y;
}

void rf_loop_truncate_div(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, trunc(x / y));
    RF_BINARY(INTEGERS, element, quotient(x, y));
}

void rf_loop_truncate_mod(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, fmod(x, y));
    RF_BINARY(INTEGERS, element, rest_of(x, y));
}

static int64_t floor_quotient(int64_t x, int64_t y)
{
    return quotient(x, y) - (rest_of(x, y) != 0 && (x < 0) != (y < 0));
}

void rf_loop_floor_div(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, floor(x / y));
    RF_BINARY(INTEGERS, element, floor_quotient(x, y));
}

/* The remainder of a division toward minus infinity, from that of one toward zero. */
#define FLOORED(rest, y) ((rest) != 0 && ((rest) < 0) != ((y) < 0) ? (rest) + (y) : (rest))

static int64_t integer_modulo(int64_t x, int64_t y)
{
    int64_t rest = rest_of(x, y);
    return FLOORED(rest, y);
}

static double float_modulo(double x, double y)
{
    double rest = fmod(x, y);
    return FLOORED(rest, y);
}

void rf_loop_floor_mod(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, float_modulo(x, y));
    RF_BINARY(INTEGERS, element, integer_modulo(x, y));
}

static uint64_t integer_power(uint64_t base, uint64_t exponent)
{
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

void rf_loop_pow(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, pow(x, y));
    RF_BINARY(COMPLEXES, element, y == 0 ? 1 : pow(x, y)); /* cpow(0, 0) is NaN */
    RF_BINARY(INTEGERS, element, integer_power(RF_WRAPPING(x), RF_WRAPPING(y)));
}

RF_VECTOR_LOOP(rf_loop_maximum)
{
    RF_BINARY(FLOATS, element, x < y || isnan(y) ? y : x);
    RF_BINARY(INTEGERS, element, RF_MAX(x, y));
}

RF_VECTOR_LOOP(rf_loop_minimum)
{
    RF_BINARY(FLOATS, element, y < x || isnan(y) ? y : x);
    RF_BINARY(INTEGERS, element, RF_MIN(x, y));
}

static uint64_t integer_square(uint64_t x)
{
    return x * x;
}

RF_VECTOR_LOOP(rf_loop_squared_difference)
{
    RF_BINARY(FLOATS, element, (x - y) * (x - y));
    RF_BINARY(COMPLEXES, element, conj(x - y) * (x - y));
    RF_BINARY(INTEGERS, element, integer_square(RF_WRAPPING(x) - RF_WRAPPING(y)));
}

void rf_loop_complex(const rf_loop_args *args)
{
    RF_FOR_FLOATS(args->dtype, {
        const element *real = args->in[0], *imaginary = args->in[1];
        element *parts = args->out;
        for (size_t i = 0; i < args->count; i++) {
            parts[2 * i] = real[i];
            parts[2 * i + 1] = imaginary[i];
        }
    });
}

RF_VECTOR_LOOP(rf_loop_sqrt_grad)
{
    RF_BINARY(FLOATS, element, y / (2 * x));
    RF_BINARY(COMPLEXES, element, y / (2 * conj(x)));
}

RF_VECTOR_LOOP(rf_loop_rsqrt_grad)
{
    RF_BINARY(FLOATS, element, (y * x) * (x * x) / -2);
    RF_BINARY(COMPLEXES, element, y * conj(x * x * x) / -2);
}

RF_VECTOR_LOOP(rf_loop_reciprocal_grad)
{
    RF_BINARY(FLOATS, element, -y * x * x);
    RF_BINARY(COMPLEXES, element, -y * conj(x * x));
}
