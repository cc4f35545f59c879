#include "data/csv/decimal.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static size_t count_digits(const char *text)
{
    size_t count = 0;
    while ((unsigned)(text[count] - '0') <= 9)
        count++;
    return count;
}

/* strtod() would also take hexadecimal, infinities and NaN. */
bool rf_decimal_parse(const char *text, size_t length, rf_decimal *out)
{
    if (length > RF_DECIMAL_MAX_LENGTH)
        return false;
    memcpy(out->text, text, length);
    out->text[length] = '\0';
    char *first = out->text + (*out->text == '-' || *out->text == '+');
    size_t before = count_digits(first), after = 0;
    char *at = first + before;
    out->mark = '\0';
    if (*at == '.' || *at == ',') {
        out->mark = *at;
        *at++ = '.';
        after = count_digits(at);
        at += after;
    }
    out->may_be_whole = after == 3 && !*at && before >= 1 && before <= 3 && *first != '0';
    if (*at == 'e' || *at == 'E') {
        char *exponent = at + 1 + (at[1] == '-' || at[1] == '+');
        at = count_digits(exponent) ? exponent + count_digits(exponent) : at;
    }
    return before + after > 0 && !*at;
}

float rf_decimal_to_float(const rf_decimal *decimal)
{
    return (float)strtod(decimal->text, NULL);
}

bool rf_decimal_to_integer(const rf_decimal *decimal, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(decimal->text, &end, 10);
    if (!*end || (*end == '.' && !end[1 + strspn(end + 1, "0")]))
        return errno == 0;
    /* A long double holds every int64. */
    long double number = strtold(decimal->text, NULL);
    if (!strpbrk(end, "eE") || errno || number != floorl(number) || fabsl(number) >= 0x1p63L)
        return false;
    *out = (int64_t)number;
    return true;
}
