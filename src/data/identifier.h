/* An input is named like its column, with any characters. Graphs and checkpoints take only some. */
#ifndef RF_DATA_IDENTIFIER_H
#define RF_DATA_IDENTIFIER_H

#include "base/text.h"

/* The name itself, if a node may have it. Otherwise spaces become '_', as in "sale_price", and a
 * name with further odd characters, or the step counter's, ends in its CRC-32. Models depend on it,
 * so it never changes. */
rf_short_text rf_identifier(const char *name);

#endif
