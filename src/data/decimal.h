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

/* Whether it is exactly an int64. */
bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out);

#endif
