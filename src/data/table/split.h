/* Cutting a cell's text into the items of a list. */
#ifndef RF_DATA_TABLE_SPLIT_H
#define RF_DATA_TABLE_SPLIT_H

#include "data/csv/cells.h"

/* Release `at` with free(). */
typedef RF_VECTOR(rf_cell) rf_cell_items;

/* Cuts at each `mark`, and trims the items. Runs of spaces, and a mark at the end, make no items.
 * Nor do other empty ones, unless they are `kept` to stand for missing numbers.
 *
 * Where the mark is a comma or a space, the list may also be written as Python, NumPy and JSON
 * write it: in brackets, with quotes around names. */
rf_status rf_cell_split(rf_cell cell, const char *mark, bool keeps_empty, rf_cell_items *out);

#endif
