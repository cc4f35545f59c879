/* Finding a table's delimiter and its header, by the names of the columns that are wanted. */
#ifndef RF_DATA_CSV_HEADER_H
#define RF_DATA_CSV_HEADER_H

#include "data/values.h"

/* The config's data.csv. What is zero is found out from each file. */
typedef struct rf_csv_options {
    char delimiter, decimal, thousands;
    const char *encoding;
    rf_names header; /* for files that have none */
} rf_csv_options;

typedef struct rf_csv_header {
    const char **names;
    size_t count;
    size_t n_named; /* up to the last column that has a name */
    size_t line;    /* 0 if the options gave it */
} rf_csv_header;

/* Takes `csv` from the start of its text to the first row of values, and sets its delimiter.
 * indices[i] gets the column that is wanted.at[i]. `pool` owns the result. */
rf_status rf_csv_read_header(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                             rf_pool *pool, rf_csv_header *out, size_t *indices);

#endif
