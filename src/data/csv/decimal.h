/* Numbers written in decimal. The C library converts them, so the thread's locale must be "C". */
#ifndef RF_DATA_CSV_DECIMAL_H
#define RF_DATA_CSV_DECIMAL_H

#include <endian.h>
#include <string.h>

#include "base/status.h"

#define RF_DECIMAL_MAX_LENGTH 400
#define RF_FLOAT32_WHOLE_LIMIT 0x1p24 /* beyond it, float32 lacks some whole numbers */

typedef struct rf_decimal {
    char text[RF_DECIMAL_MAX_LENGTH + 1]; /* with a point for its mark */
    char mark;                            /* before its fraction: '.', ',' or 0 */
    bool may_be_whole;                    /* as in 1,234, the mark could also set off thousands */
} rf_decimal;

/* Whether all of the text is a number such as 3, -0.5, 2,75 or 1e-3. */
bool rf_decimal_parse(const char *text, size_t length, rf_decimal *out);

/* The nearest double, rounded to float32, just as NumPy would read and narrow it. It may be
 * infinite. */
float rf_decimal_to_float(const rf_decimal *decimal);

/* Whether it is exactly an int64. */
bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out);

/* Reads one to seven digits with no loop, whose end the processor would often mispredict. It looks
 * at eight bytes, and joins neighbouring digits, then pairs, then fours. */
static inline bool rf_decimal_read_digits(const char *text, size_t length, float *out)
{
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word;
    if (!length || length >= sizeof word)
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

/* Gives the same float for most numbers, in a fraction of strtod()'s time (docs/data.md has the
 * figures). It takes a minus, up to 19 digits and one `mark`, for a size below
 * RF_FLOAT32_WHOLE_LIMIT. False for any other text. Eight bytes of `text` must be readable. */
static inline bool rf_decimal_read_plain(const char *text, size_t length, char mark, float *out)
{
    static const double signs[] = { 1, -1 };
    static const double powers[] = { 1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                     1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19 };
    if (rf_decimal_read_digits(text, length, out))
        return true;
    const bool negative = *text == '-';
    const char *first = text + negative, *at = first, *end = text + length;
    uint64_t digits = 0;
    for (; at < end && (unsigned)(*at - '0') <= 9; at++)
        digits = digits * 10 + (unsigned)(*at - '0');
    const size_t before = (size_t)(at - first);
    size_t places = 0;
    if (at < end && *at == mark)
        for (at++; at < end && (unsigned)(*at - '0') <= 9; at++, places++)
            digits = digits * 10 + (unsigned)(*at - '0');
    if (at != end || !before || before + places >= RF_LENGTH(powers))
        return false;

    /* The quotient is within a few units in the last place of the nearest double. Both round to the
     * same float, which has 29 bits fewer, unless they are about halfway between two. */
    const double size = (double)digits / powers[places];
    const uint64_t halfway = (uint64_t)1 << 28, margin = 8;
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    *out = (float)(size * signs[negative]);
    return size < RF_FLOAT32_WHOLE_LIMIT &&
           (bits & (2 * halfway - 1)) - (halfway - margin) > 2 * margin;
}

#endif
