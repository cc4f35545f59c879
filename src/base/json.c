#include "base/json.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define ALWAYS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY)
#define REPLACEMENT "\xEF\xBF\xBD" /* U+FFFD */

json_t *rf_json_text(const char *text)
{
    if (!text)
        return json_null();
    char *valid = rf_alloc(strlen(text) + 1, strlen(REPLACEMENT)), *end = valid;
    if (!valid)
        return NULL;
    while (*text) {
        size_t length = (unsigned char)*text < 0x80 ? 1 : rf_utf8_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, REPLACEMENT);
        text += length ? length : 1;
    }
    json_t *value = json_string(valid);
    free(valid);
    return value;
}

json_t *rf_json_number(double value)
{
    if (!isfinite(value))
        return json_null();
    bool is_whole = fabs(value) < 1e15 && value == trunc(value) && !(value == 0 && signbit(value));
    return is_whole ? json_integer((json_int_t)value) : json_real(value);
}

json_t *rf_json_size(size_t value)
{
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

static void discard(json_t **value)
{
    json_decref(*value);
    *value = NULL;
}

void rf_json_append(json_t **array, json_t *item)
{
    if (json_array_append_new(*array, item) != 0)
        discard(array);
}

void rf_json_set(json_t **object, const char *key, json_t *value)
{
    json_t *valid_key = rf_json_text(key);
    if (json_object_set_new(*object, json_string_value(valid_key), value) != 0)
        discard(object);
    json_decref(valid_key);
}

static rf_status out_of_memory(void)
{
    return rf_error(RF_ERR_MEMORY, "out of memory while writing JSON");
}

rf_status rf_json_write(FILE *stream, json_t *value, size_t layout)
{
    bool failed = !value || (json_dumpf(value, stream, layout | ALWAYS) != 0 && !ferror(stream));
    json_decref(value);
    return failed ? out_of_memory() : RF_OK;
}

rf_status rf_json_print(FILE *stream, json_t *value, size_t layout)
{
    RF_TRY(rf_json_write(stream, value, layout));
    fputc('\n', stream);
    return RF_OK;
}

rf_status rf_json_format(json_t *value, size_t layout, char **out)
{
    *out = json_dumps(value, layout | ALWAYS);
    json_decref(value);
    return *out ? RF_OK : out_of_memory();
}

double rf_json_number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}
