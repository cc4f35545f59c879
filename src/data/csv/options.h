/* The config's data.csv, which docs/config.md describes. A zeroed one has the defaults. */
#ifndef RF_DATA_CSV_OPTIONS_H
#define RF_DATA_CSV_OPTIONS_H

#include "data/names.h"

#define RF_CSV_MAX_COLUMNS ((size_t)1 << 20)

typedef struct rf_csv_options {
    const char *encoding;  /* NULL for UTF-8 */
    const char *delimiter; /* NULL if each file's header is to show it */
    /* One character, or empty if cells are not quoted. NULL is '"' too, but then a quoted cell that
     * seems to hold whole rows is refused. */
    const char *quote;
    char decimal, thousands;
    rf_names header;  /* for files that have none */
    rf_names missing; /* further words for a missing cell */
    int64_t skip_footer;
    bool allow_rounding;

    /* For a trained model's new data. */
    bool footer_is_inherited; /* skip_footer was set for the training files, and not for these */
    bool keeps_empty_rows;    /* each row is to get a prediction */
    rf_names kept;            /* the columns that are copied next to it */
} rf_csv_options;

#endif
