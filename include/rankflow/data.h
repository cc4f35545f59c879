/* Examples for a model: in files, or as columns in memory. A column gives the same bits as the same
 * values in a file would; docs/data.md has the rules. */
#ifndef RANKFLOW_DATA_H
#define RANKFLOW_DATA_H

#include "rankflow/tensor.h"

/* An array, or a table's column. It owns nothing. Leave at zero what does not apply. */
typedef struct rf_column {
    const char *name;

    /* [examples, ...], of bools, integers, float32 or float64. NaN is missing. With RF_NO_DTYPE
     * the column has values of some other kind, which is an error only if an input takes it. */
    rf_tensor values;
    const bool *missing; /* one for each of the values */

    /* Texts lie one after another, in UTF-8, and `values` has the int64 at which each one ends. */
    const char *text;
    int64_t text_size;

    /* For lists, `values` has all their items in a row, and each list ends at list_ends[i]. */
    const int64_t *list_ends;
    const bool *missing_lists; /* one for each list */
    int64_t n_lists;

    /* If the array is a table of its own: the names along its second axis, each followed by a
     * newline. An input that lists its `columns` then picks them by name, and not by place. */
    const char *fields;

    bool has_numerals; /* the texts are numbers with a decimal point, whatever data.csv says */
} rf_column;

/* Make it with RF_OPTIONS, and give either files or columns. */
typedef struct rf_data {
    size_t struct_size;
    const char *const *files; /* each FILE or INPUT=FILE, as for --data */
    size_t n_files;
    const rf_column *columns;
    size_t n_columns;

    /* An input then reads the columns as it would a Parquet file's. Otherwise a column of its own
     * name is an array, as in an .npz file, and `inputs.NAME.columns` may still pick others. */
    bool is_table;
} rf_data;

/* Copies the columns to a file, which a config or --data may name. That is how they reach ranks in
 * other processes. Only this release, on this kind of CPU, is sure to read it: it is no archive.
 *
 * Errors: RF_ERR_ARGUMENT if a column's parts do not fit together; RF_ERR_IO. */
RF_API RF_MUST_CHECK rf_status rf_data_write(const rf_data *data, const char *path);

#endif
