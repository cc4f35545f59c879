/* Inputs from the columns of CSV and TSV files. docs/data.md lists the forms that are understood.
 */
#ifndef RF_DATA_CSV_TABLE_H
#define RF_DATA_CSV_TABLE_H

#include "data/csv/options.h"
#include "data/pairing.h"
#include "data/values.h"

typedef struct rf_table_request {
    rf_names files; /* whose rows follow one another; the values borrow the paths */
    const rf_csv_options *options;
    rf_values *const *inputs;
    size_t n_inputs;
    int64_t *lengths;       /* gets the examples in each file */
    rf_empty_rows *skipped; /* is added to, unless the options keep empty rows */
    bool is_for_training;   /* so float32 must keep a column's numbers apart */
} rf_table_request;

/* Fills each input's values, in one pass. One column gives the shape [rows], and several give
 * [rows, columns]. Errors name the file, the line and the column. */
rf_status rf_table_read(const rf_table_request *request);

#endif
