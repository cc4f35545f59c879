/* Numbers written in decimal, read the same in any locale. */
#ifndef RF_DATA_DECIMAL_H
#define RF_DATA_DECIMAL_H

#include "base/status.h"

#define RF_DECIMAL_MAX_LENGTH 400

typedef struct rf_decimal {
    const char *text; /* borrowed */
    size_t length;
    bool negative;
    uint64_t digits;   /* the first 19 that count */
    int exponent;      /* of ten */
    bool more_digits;  /* others than zeros follow those */
    char mark;         /* before its fraction: '.', ',' or 0 */
    bool may_be_whole; /* as in 1,234, the mark could also set off thousands */
} rf_decimal;

/* Whether all of the text is a number such as 3, -0.5, 2,75 or 1e-3. */
bool rf_decimal_parse(const char *text, size_t length, rf_decimal *out);

/* The nearest double, rounded to float32, just as NumPy would read and narrow it. It may be
 * infinite. */
float rf_decimal_to_float(const rf_decimal *decimal);

/* A quick way to the same float for most numbers: those of up to 15 characters after any minus,
 * which are digits and at most one `mark`. Doubles hold such digits exactly, so that one division
 * rounds correctly. False for any other text. */
static inline bool rf_decimal_read_short(const char *text, size_t length, char mark, float *out)
{
    static const double signs[] = { 1, -1 };
    static const double powers[] = { 1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14 };
    bool negative = *text == '-';
    const char *at = text + negative, *end = text + length, *fraction = NULL;
    if (at >= end || end - at > (ptrdiff_t)RF_LENGTH(powers) || (unsigned)(end[-1] - '0') > 9)
        return false;
    int64_t digits = 0;
    for (; at < end; at++) {
        if ((unsigned)(*at - '0') <= 9)
            digits = digits * 10 + (*at - '0');
        else if (*at == mark && !fraction)
            fraction = at + 1;
        else
            return false;
    }
    double size = fraction ? (double)digits / powers[end - fraction] : (double)digits;
    *out = (float)(size * signs[negative]);
    return true;
}

/* Whether it is exactly an int64. */
bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out);

#endif
