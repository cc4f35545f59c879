/* JSON, through jansson. These add what it lacks: any bytes as text, any double as a number, and
 * one check for lack of memory.
 *
 * A value is NULL if memory ran out while it was built. Each function here takes over the values
 * that it is given and passes a NULL on, as "o" does in json_pack. So only writing needs a check.
 */
#ifndef RF_BASE_JSON_H
#define RF_BASE_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "base/status.h"

/* Bytes that are not UTF-8 become U+FFFD. NULL gives null. */
json_t *rf_json_text(const char *text);

/* A NaN or an infinity, which JSON lacks, gives null. A small whole number has no ".0". */
json_t *rf_json_number(double value);

/* A size or a count. */
json_t *rf_json_size(size_t value);

/* On failure these release *array or *object, and set it to NULL. A key may be any bytes. */
void rf_json_append(json_t **array, json_t *item);
void rf_json_set(json_t **object, const char *key, json_t *value);

/* Layouts, as jansson's flags. Nine digits give back any float32, and seventeen any double. */
#define RF_JSON_LINE JSON_REAL_PRECISION(9)
#define RF_JSON_INDENTED (RF_JSON_LINE | JSON_INDENT(2))

/* All output is ASCII, so no name can act on a terminal or break a line. Errors of the stream stay
 * in the stream. rf_json_print adds a newline. */
rf_status rf_json_write(FILE *stream, json_t *value, size_t layout);
rf_status rf_json_print(FILE *stream, json_t *value, size_t layout);

/* Release *out with free(). */
rf_status rf_json_format(json_t *value, size_t layout, char **out);

/* The number under `key`, or NaN if there is none. */
double rf_json_number_at(const json_t *object, const char *key);

#endif
