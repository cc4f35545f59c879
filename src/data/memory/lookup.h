/* Columns in memory: whether they hold together, and which of them an input takes. */
#ifndef RF_DATA_MEMORY_LOOKUP_H
#define RF_DATA_MEMORY_LOOKUP_H

#include "data/csv/options.h"
#include "data/values.h"
#include "rankflow/data.h"

/* Afterwards, every end is within what it points into. */
rf_status rf_data_check(const rf_data *data);

static inline int64_t rf_column_rows(const rf_column *column)
{
    return column->list_ends ? column->n_lists : column->values.shape.dims[0];
}

/* Finds a column as in a file: the very name beats one in another case. `path` is for messages.
 *
 * Errors: RF_ERR_NOT_FOUND; RF_ERR_FORMAT if there are several; RF_ERR_TYPE if it has no dtype. */
rf_status rf_data_find(const rf_data *data, const char *path, const char *name,
                       const rf_column **out);

/* The one column that has all of an input's values, under the input's own name. NULL if the input
 * picks columns, or if the data is a table. */
const rf_column *rf_data_own_column(const rf_data *data, const rf_input_spec *spec);

/* The place of a name among the column's `fields`, which it must have. */
rf_status rf_column_find_field(const rf_column *column, const char *path, const char *name,
                               int64_t *out);

/* As rf_data_own_column(), but only if its numbers can be fed as they are, and need not be read
 * cell by cell. */
const rf_column *rf_data_array(const rf_data *data, const rf_input_spec *spec,
                               const rf_csv_options *options);

/* Files spell a bool as true, True, TRUE or 1, and a whole number as 7 or 7.0. This gives the
 * names that a category has seen in columns of those the spelling that its vocabulary has. */
rf_status rf_data_respell(const rf_data *data, const rf_vocabulary *vocabulary, rf_pool *pool,
                          rf_values *values);

#endif
