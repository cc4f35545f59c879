/* The columns of `rankflow inspect`. */
#ifndef RF_TOOLS_INSPECT_COLUMN_H
#define RF_TOOLS_INSPECT_COLUMN_H

#include <string.h>

#include "base/text.h"

/* Two spaces and a column of a table. `width` is at least the text's length. */
static inline void rf_print_column(FILE *stream, const char *text, size_t width)
{
    fputs("  ", stream);
    rf_write_plain_text(stream, text);
    fprintf(stream, "%*s", (int)(width - strlen(text)), "");
}

#endif
