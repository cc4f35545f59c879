/* Inputs from the columns of CSV and TSV files. docs/data.md lists the forms that are understood.
 */
#ifndef RF_DATA_CSV_TABLE_H
#define RF_DATA_CSV_TABLE_H

#include "data/csv/header.h"

/* Appends the file's rows to each input's values, in one pass. One column gives the shape [rows],
 * and several give [rows, columns]. The values borrow `path`.
 *
 * Errors name the file, the line and the column. */
rf_status rf_table_read(const char *path, const rf_csv_options *options, rf_values *const *inputs,
                        size_t n_inputs);

#endif
