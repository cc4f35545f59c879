/* Sums of squares with the same bits wherever a tensor's rows are cut, on the CPU and on GPUs.
 *
 * Each row's squares are summed in double. The rows' sums are then added exactly, as one
 * fixed-point number that spans every double, so their order and grouping cannot matter. Its 32-bit
 * digits are kept in int64s and never carried, which makes adding two such numbers a plain integer
 * sum. */
#ifndef RF_KERNELS_COMMON_EXACT_SUM_H
#define RF_KERNELS_COMMON_EXACT_SUM_H

#include <string.h>

#include "kernels/common/function.h"

/* A row's columns are dealt out to so many sums. The row's own sum starts with the columns that are
 * left over, and then takes those sums in order. */
#define RF_SQUARE_LANES 8

#define RF_EXACT_DIGIT_BITS 32
#define RF_EXACT_DIGITS 66                  /* 2,046 exponents, and 53 bits at the last */
#define RF_EXACT_LOWEST_POWER (-1075)       /* of two, that digit 0 counts */
#define RF_EXACT_NON_FINITE RF_EXACT_DIGITS /* the place that counts rows left out */
#define RF_EXACT_SUM_LENGTH (RF_EXACT_DIGITS + 1)
#define RF_EXACT_TERM_DIGITS 3

/* What to add to a sum's digits, from `place` on. */
typedef struct rf_exact_term {
    int place;
    int64_t digits[RF_EXACT_TERM_DIGITS];
} rf_exact_term;

/* `value` is not negative. */
RF_GPU_FUNCTION rf_exact_term rf_exact_term_of(double value)
{
    rf_exact_term term = { RF_EXACT_NON_FINITE - 2, { 0, 0, 1 } };
    if (!isfinite(value))
        return term;
    uint64_t bits, one = (uint64_t)1 << 52;
    memcpy(&bits, &value, sizeof bits);
    uint64_t exponent = bits / one, mantissa = bits % one + (exponent ? one : 0);
    uint64_t place = exponent ? exponent : 1, shift = place % RF_EXACT_DIGIT_BITS;
    uint64_t upper = mantissa >> (RF_EXACT_DIGIT_BITS - shift);
    term.place = (int)(place / RF_EXACT_DIGIT_BITS);
    term.digits[0] = (uint32_t)(mantissa << shift);
    term.digits[1] = (uint32_t)upper;
    term.digits[2] = (int64_t)(upper >> RF_EXACT_DIGIT_BITS);
    return term;
}

RF_GPU_FUNCTION double rf_exact_sum_root(const int64_t *digits)
{
    double sum = 0;
    for (int i = 0; i < RF_EXACT_DIGITS; i++)
        sum += ldexp((double)digits[i], i * RF_EXACT_DIGIT_BITS + RF_EXACT_LOWEST_POWER);
    return digits[RF_EXACT_NON_FINITE] ? NAN : sqrt(sum);
}

#endif
