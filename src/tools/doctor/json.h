/* Members of a JSON object, each of which follows an earlier one. */
#ifndef RF_TOOLS_DOCTOR_JSON_H
#define RF_TOOLS_DOCTOR_JSON_H

#include "base/text.h"

static inline void rf_json_add_number(FILE *stream, const char *name, double value)
{
    fprintf(stream, ", \"%s\": ", name);
    rf_write_json_number(stream, value);
}

static inline void rf_json_add_text(FILE *stream, const char *name, const char *text)
{
    fprintf(stream, ", \"%s\": ", name);
    rf_write_json_string(stream, text);
}

#endif
