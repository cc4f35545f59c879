/* What the two halves of `rankflow inspect` share. */
#ifndef RF_LAUNCHER_COMMANDS_INSPECT_H
#define RF_LAUNCHER_COMMANDS_INSPECT_H

#include "command.h"

/* Two spaces and a column of a table. `width` is at least the text's length. */
void print_padded(const char *text, size_t width);

/* For a GraphDef or a MetaGraphDef. Returns the exit status. */
int inspect_graph(const arguments *args);

#endif
