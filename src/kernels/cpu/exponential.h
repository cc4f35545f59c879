/* The exponential, and what is made of it, in forms that a compiler can vectorize. They use only
 * + - * / and selections, so every variant of RF_VECTORIZED gives the same bits. Each has a form
 * for float, and one for double that calls the C library; the macros choose by the argument. */
#ifndef RF_KERNELS_CPU_EXPONENTIAL_H
#define RF_KERNELS_CPU_EXPONENTIAL_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define RF_MATH static inline __attribute__((always_inline))

/* exp(x) for x up to 80, within two units of the last place. Below -87, where results would be
 * denormal, it is 0. With x = n log 2 + r, it is 2^n times a minimax polynomial in r. */
RF_MATH float rf_exp_float(float x)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    float rounded = x * (float)M_LOG2E + rounder, n = rounded - rounder;
    float r =
        x - n * 0.693359375F + n * 2.12194440e-4F; /* log 2 in two parts; the first is exact */
    float rr = r * r;
    float rest = (0.499999934F + 0.166665204F * r) +
                 rr * ((0.04166839F + 0.00836873971F * r) + rr * 0.0013814574F);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    bits = (bits + 127) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    float y = (1 + (r + rr * rest)) * power;
    return x < -87 ? 0 : y;
}

RF_MATH double rf_exp_double(double x)
{
    return exp(x);
}

/* 1 / (1 + exp(-x)). */
RF_MATH float rf_logistic_float(float x)
{
    float small = rf_exp_float(-fabsf(x));
    return (x < 0 ? small : 1) / (1 + small);
}

RF_MATH double rf_logistic_double(double x)
{
    return 1 / (1 + exp(-x));
}

/* Near 0, where 1 - exp(-2x) would cancel, it takes the Taylor series. */
RF_MATH float rf_tanh_float(float x)
{
    float xx = x * x, small = rf_exp_float(-2 * fabsf(x));
    float series = (-1.0F / 3 + 2.0F / 15 * xx) + xx * xx * (-17.0F / 315 + 62.0F / 2835 * xx);
    return copysignf(fabsf(x) < 0.25F ? x + x * xx * series : (1 - small) / (1 + small), x);
}

RF_MATH double rf_tanh_double(double x)
{
    return tanh(x);
}

/* The chance that a unit normal is below x. The tail is exp(-x^2 / 2) times a minimax polynomial in
 * 1 / (1 + 0.3 |x|), whose relative error is 1.3e-7. */
RF_MATH float rf_normal_cdf_float(float x)
{
    float t = 1 / (1 + 0.3F * fabsf(x)), tt = t * t;
    float low = (0.119626392F + 0.120798328F * t) + tt * (0.0996376698F + 0.129468661F * t);
    float high = (-0.0553929176F + 0.208205705F * t) + tt * (-0.158275546F + 0.0359316443F * t);
    float tail = rf_exp_float(-0.5F * (x * x)) * (t * (low + (tt * tt) * high));
    return x < 0 ? tail : 1 - tail;
}

RF_MATH double rf_normal_cdf_double(double x)
{
    return erfc(-x * M_SQRT1_2) / 2;
}

#define RF_BY_TYPE(name, x) _Generic((x), float : name##_float, double : name##_double)(x)
#define RF_EXP(x) RF_BY_TYPE(rf_exp, x)
#define RF_LOGISTIC(x) RF_BY_TYPE(rf_logistic, x)
#define RF_TANH(x) RF_BY_TYPE(rf_tanh, x)
#define RF_NORMAL_CDF(x) RF_BY_TYPE(rf_normal_cdf, x)

#endif
