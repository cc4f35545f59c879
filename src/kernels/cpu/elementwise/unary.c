/* Element-wise functions of one array. */
#include "kernels/cpu/elementwise/loop_body.h"

RF_VECTOR_LOOP(rf_loop_negative)
{
    RF_UNARY(INEXACT, element, -x);
    RF_UNARY(INTEGERS, element, -RF_WRAPPING(x));
}

RF_VECTOR_LOOP(rf_loop_abs)
{
    RF_UNARY(INEXACT, component, fabs(x));
    RF_UNARY(INTEGERS, element, x > 0 ? RF_WRAPPING(x) : -RF_WRAPPING(x));
}

RF_VECTOR_LOOP(rf_loop_sign)
{
    RF_UNARY(FLOATS, element, x > 0 ? 1 : x < 0 ? -1 : x);
    RF_UNARY(INTEGERS, element, x > 0 ? 1 : x == 0 ? 0 : -1);
    RF_UNARY(COMPLEXES, element, x == 0 ? 0 : x / fabs(x));
}

RF_VECTOR_LOOP(rf_loop_reciprocal)
{
    RF_UNARY(INEXACT, element, 1 / x);
}

void rf_loop_square(const rf_loop_args *args)
{
    rf_loop_args twice = *args;
    twice.in[1] = args->in[0];
    rf_loop_multiply(&twice);
}

RF_VECTOR_LOOP(rf_loop_sqrt)
{
    RF_UNARY(INEXACT, element, sqrt(x));
}

RF_VECTOR_LOOP(rf_loop_rsqrt)
{
    RF_UNARY(INEXACT, element, 1 / sqrt(x));
}

void rf_loop_exp(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, element, exp(x));
}

/* cos(b) - 1 is formed from the sine of the half angle, which does not cancel near 0. */
static double complex complex_expm1(double complex z)
{
    double a = creal(z), b = cimag(z), half = sin(b / 2);
    return expm1(a) * cos(b) - 2 * half * half + exp(a) * sin(b) * I;
}

void rf_loop_expm1(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, expm1(x));
    RF_UNARY(COMPLEXES, element, complex_expm1(x));
}

void rf_loop_log(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, element, log(x));
}

/* Near 0, |1 + z|^2 - 1 is formed without adding the 1, which would round z away. */
static double complex complex_log1p(double complex z)
{
    double a = creal(z), b = cimag(z);
    double complex result = log(1 + z);
    return fabs(z) < 0.5 ? log1p(a * (2 + a) + b * b) / 2 + cimag(result) * I : result;
}

void rf_loop_log1p(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, log1p(x));
    RF_UNARY(COMPLEXES, element, complex_log1p(x));
}

void rf_loop_sin(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, element, sin(x));
}

void rf_loop_cos(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, element, cos(x));
}

void rf_loop_tan(const rf_loop_args *args)
{
    RF_UNARY(INEXACT, element, tan(x));
}

void rf_loop_asin(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, asin(x));
}

void rf_loop_acos(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, acos(x));
}

void rf_loop_atan(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, atan(x));
}

void rf_loop_sinh(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, sinh(x));
}

void rf_loop_cosh(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, cosh(x));
}

void rf_loop_asinh(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, asinh(x));
}

void rf_loop_acosh(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, acosh(x));
}

void rf_loop_atanh(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, atanh(x));
}

void rf_loop_erf(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, erf(x));
}

void rf_loop_erfc(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, erfc(x));
}

RF_VECTOR_LOOP(rf_loop_floor)
{
    RF_UNARY(FLOATS, element, floor(x));
}

RF_VECTOR_LOOP(rf_loop_ceil)
{
    RF_UNARY(FLOATS, element, ceil(x));
}

RF_VECTOR_LOOP(rf_loop_round)
{
    RF_UNARY(FLOATS, element, rint(x));
    RF_UNARY(INTEGERS, element, x);
}

void rf_loop_real(const rf_loop_args *args)
{
    RF_UNARY(COMPLEXES, component, creal(x));
}

void rf_loop_imag(const rf_loop_args *args)
{
    RF_UNARY(COMPLEXES, component, cimag(x));
}

void rf_loop_conj(const rf_loop_args *args)
{
    RF_UNARY(COMPLEXES, element, conj(x));
}
