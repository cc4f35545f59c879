/* Numbers written in decimal, read the same in any locale. */
#ifndef RF_DATA_CSV_DECIMAL_H
#define RF_DATA_CSV_DECIMAL_H

#include <endian.h>
#include <string.h>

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

/* Reads one to eight digits with no loop, whose end the processor would often mispredict. It looks
 * at eight bytes, and joins neighbouring digits, then pairs, then fours. */
static inline bool rf_decimal_read_digits(const char *text, size_t length, float *out)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word;
    if (length - 1 >= sizeof word)
        return false;
    memcpy(&word, text, sizeof word);
    word = (le64toh(word) ^ '0' * ones) << 8 * (sizeof word - length);
    if ((word | (word + (0x80 - 10) * ones)) & 0x80 * ones)
        return false;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFU;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFU;
    *out = (float)(uint32_t)(word * 10000 + (word >> 32));
    return true;
}

/* A quick way to the same float for most numbers: those of up to 15 characters after any minus,
 * which are digits and at most one `mark`. Doubles hold such digits exactly, so that one division
 * rounds correctly. False for any other text. Eight bytes of `text` must be readable. */
static inline bool rf_decimal_read_short(const char *text, size_t length, char mark, float *out)
{
    static const double signs[] = { 1, -1 };
    static const double powers[] = { 1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                     1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14 };
    if (rf_decimal_read_digits(text, length, out))
        return true;
    bool negative = *text == '-';
    const char *at = text + negative, *end = text + length;
    if (at >= end || end - at > (ptrdiff_t)RF_LENGTH(powers) || (unsigned)(end[-1] - '0') > 9)
        return false;
    int64_t digits = 0;
    size_t places = 0, after_mark = 0;
    for (; at < end; at++) {
        if ((unsigned)(*at - '0') <= 9) {
            digits = digits * 10 + (*at - '0');
            places += after_mark;
        } else if (*at != mark || after_mark++) {
            return false;
        }
    }
    double size = (double)digits / powers[places];
    *out = (float)(size * signs[negative]);
    return true;
}

/* Whether it is exactly an int64. */
bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out);

#endif
