#include "data/categories/keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cpu/index/id_map.h"

#define DIGITS "0123456789"
#define LEAST_ROUNDED ((uint64_t)1 << 53) /* by a float64 */

static int64_t hash_of(const char *name)
{
    size_t length = strlen(name);
    uint64_t hash = rf_id_hash((int64_t)length);
    for (size_t first = 0; first < length; first += sizeof hash) {
        uint64_t word = 0;
        for (size_t i = 0; i < RF_MIN(sizeof word, length - first); i++)
            word |= (uint64_t)(unsigned char)name[first + i] << 8 * i;
        hash = rf_id_hash((int64_t)(hash ^ word));
    }
    return (int64_t)hash;
}

int64_t rf_unsigned_key(uint64_t id)
{
    if (id != (uint64_t)INT64_MIN && id < UINT64_MAX - UINT32_MAX)
        return (int64_t)id;
    char digits[sizeof "18446744073709551615"];
    snprintf(digits, sizeof digits, "%" PRIu64, id);
    return hash_of(digits);
}

static bool is_all(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* As in "1.23457E+17". The sign tells it from a name in hexadecimal. */
static bool has_exponent(const char *after_digits)
{
    const char *at = after_digits;
    if (*at == '.' || *at == ',')
        at += 1 + strspn(at + 1, DIGITS);
    return (*at == 'e' || *at == 'E') && at[1] == '+' && is_all(at + 2, DIGITS);
}

/* With leading zeros it is a name, as a postal code is. */
static bool read_magnitude(const char *digits, size_t count, uint64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, digits[i] - '0', out))
            return false;
    return count == 1 || (count && *digits != '0');
}

rf_status rf_name_key(const char *name, int64_t *out)
{
    bool is_negative = *name == '-';
    const char *digits = name + is_negative, *rest = digits + strspn(digits, DIGITS);
    bool was_float = *rest == '.' && is_all(rest + 1, "0");
    uint64_t magnitude;
    bool is_integer = (!*rest || was_float) &&
                      read_magnitude(digits, (size_t)(rest - digits), &magnitude) &&
                      (!is_negative || magnitude <= (uint64_t)1 << 63);
    if ((is_integer && was_float && magnitude >= LEAST_ROUNDED) ||
        (rest == digits + 1 && has_exponent(rest)))
        return rf_error(RF_ERR_FORMAT,
                        "\"%.80s\" is a key that was saved as a float, and may have lost digits; "
                        "save the column as integers or as text",
                        name);
    if (is_integer)
        *out = is_negative ? (int64_t)-magnitude : rf_unsigned_key(magnitude);
    else
        *out = hash_of(name);
    return RF_OK;
}
