/* What the two halves of `rankflow inspect` share. */
#ifndef RF_LAUNCHER_COMMANDS_INSPECT_H
#define RF_LAUNCHER_COMMANDS_INSPECT_H

#include <string.h>

#include "base/text.h"
#include "command.h"

/* Two spaces and a column of a table. `width` is at least the text's length. */
static inline void print_padded(const char *text, size_t width)
{
    fputs("  ", stdout);
    rf_write_plain_text(stdout, text);
    printf("%*s", (int)(width - strlen(text)), "");
}

/* For a GraphDef or a MetaGraphDef. Returns the exit status. */
int inspect_graph(const arguments *args);

#endif
