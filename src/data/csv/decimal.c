#include "data/csv/decimal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROOM_FOR_A_DIGIT 1000000000000000000U /* 10^18 */
#define MAX_EXACT_POWER 22
#define HUGE_EXPONENT 100000

static bool is_digit(char c)
{
    return (unsigned char)(c - '0') < 10;
}

/* Each digit that there is no room for raises the exponent. */
static inline const char *read_digits(const char *at, const char *end, rf_decimal *out)
{
    uint64_t digits = out->digits;
    for (; at < end && is_digit(*at) && digits < ROOM_FOR_A_DIGIT; at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    for (; at < end && is_digit(*at); at++) {
        out->more_digits |= *at != '0';
        out->exponent++;
    }
    out->digits = digits;
    return at;
}

/* Returns where it ends, which is `at` itself if there is none. */
static const char *read_exponent(const char *at, const char *end, int *out)
{
    if (end - at < 2 || (*at != 'e' && *at != 'E'))
        return at;
    const char *first = at + 1 + (at[1] == '-' || at[1] == '+'), *next = first;
    int size = 0;
    for (; next < end && is_digit(*next); next++)
        size = RF_MIN(size * 10 + (*next - '0'), HUGE_EXPONENT);
    *out += at[1] == '-' ? -size : size;
    return next == first ? at : next;
}

bool rf_decimal_parse(const char *text, size_t length, rf_decimal *out)
{
    if (!length || length > RF_DECIMAL_MAX_LENGTH)
        return false;
    *out = (rf_decimal){ text, length, .negative = *text == '-' };
    const char *end = text + length, *first = text + (*text == '-' || *text == '+');
    const char *at = read_digits(first, end, out);
    ptrdiff_t before = at - first, after = 0;
    if (at < end && (*at == '.' || *at == ',')) {
        out->mark = *at++;
        after = read_digits(at, end, out) - at;
        at += after;
        out->exponent -= (int)after;
        out->may_be_whole = after == 3 && at == end && before >= 1 && before <= 3 && *first != '0';
    }
    return before + after > 0 && read_exponent(at, end, &out->exponent) == end;
}

/* Without its mark, the number means the same to strtod() in every locale. */
static double nearest_double(const rf_decimal *decimal)
{
    char plain[RF_DECIMAL_MAX_LENGTH + 16];
    const char *at = decimal->text, *end = at + decimal->length;
    size_t length = 0;
    int exponent = 0;
    for (bool in_fraction = false; at < end && *at != 'e' && *at != 'E'; at++) {
        in_fraction |= *at == decimal->mark;
        if (is_digit(*at)) {
            plain[length++] = *at;
            exponent -= in_fraction;
        }
    }
    read_exponent(at, end, &exponent);
    snprintf(plain + length, sizeof plain - length, "e%d", exponent);
    return strtod(plain, NULL);
}

/* Gives a double within a few units in the last place. That rounds to the right float unless it is
 * about halfway between two, or where floats lose precision. */
static bool estimate(const rf_decimal *decimal, double *out)
{
    static const double powers[MAX_EXACT_POWER + 1] = {
        1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    };
    int exponent = decimal->exponent;
    if (exponent > MAX_EXACT_POWER || exponent < -2 * MAX_EXACT_POWER)
        return false;
    double value = (double)decimal->digits;
    if (exponent < -MAX_EXACT_POWER) {
        value /= powers[MAX_EXACT_POWER];
        exponent += MAX_EXACT_POWER;
    }
    *out = exponent < 0 ? value / powers[-exponent] : value * powers[exponent];

    const uint64_t halfway = (uint64_t)1 << 28, margin = 8; /* a float has 29 bits fewer */
    uint64_t bits;
    memcpy(&bits, out, sizeof bits);
    bool near_tie = (bits & (2 * halfway - 1)) - (halfway - margin) <= 2 * margin;
    return !decimal->digits || (!near_tie && *out > 1e-37);
}

float rf_decimal_to_float(const rf_decimal *decimal)
{
    double size;
    if (!estimate(decimal, &size))
        size = nearest_double(decimal);
    return (float)(decimal->negative ? -size : size);
}

bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out)
{
    uint64_t size = decimal->digits;
    for (int exponent = decimal->exponent; size && exponent < 0; exponent++, size /= 10)
        if (size % 10)
            return false;
    for (int exponent = decimal->exponent; size && exponent > 0; exponent--, size *= 10)
        if (size > INT64_MAX / 10)
            return false;
    if (decimal->more_digits || size > (uint64_t)INT64_MAX + decimal->negative)
        return false;
    *out = (int64_t)(decimal->negative ? 0 - size : size);
    return true;
}
