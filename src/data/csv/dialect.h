/* Finding a table's delimiter and its header row, by the names of the columns that are wanted. */
#ifndef RF_DATA_CSV_DIALECT_H
#define RF_DATA_CSV_DIALECT_H

#include "data/csv/cells.h"

/* Takes `csv` from the start of its text to its header, and sets its delimiter, which `pool` may
 * own. If *has_header is false, it stands at the first row, and options->header has the names. */
rf_status rf_csv_find_dialect(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                              rf_pool *pool, bool *has_header);

/* A column's name, trimmed and in NFC, and with its case folded if `fold`. NULL after an error,
 * and for a NULL name. */
const char *rf_csv_column_name(rf_pool *pool, const char *name, bool fold);

#endif
