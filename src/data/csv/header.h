/* A table's header, and which of its columns are the wanted ones. */
#ifndef RF_DATA_CSV_HEADER_H
#define RF_DATA_CSV_HEADER_H

#include <limits.h>

#include "base/map.h"
#include "data/csv/cells.h"
#include "data/values.h"

typedef struct rf_csv_header {
    const char **names;
    size_t count;
    size_t n_named; /* up to the last column that has a name */
    size_t line;    /* 0 if the options gave it */
    size_t *wanted; /* the index of each wanted column */

    rf_map by_name;               /* folded */
    bool initials[UCHAR_MAX + 1]; /* the bytes that a name may start with, in any case */
    rf_pool pool;
} rf_csv_header;

/* Takes `csv` from the start of its text to the first row of values, and sets its delimiter.
 * Release the header after `csv` is done with, even after a failure. */
rf_status rf_csv_read_header(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                             rf_csv_header *out);
void rf_csv_header_release(rf_csv_header *header);

/* Whether the row, which has a cell for each name, is the header again, as in joined files.
 * Errors: RF_ERR_FORMAT if its names are in another order, or could as well be values. */
rf_status rf_csv_repeats_header(rf_csv *csv, const rf_csv_header *header, bool *out);

#endif
