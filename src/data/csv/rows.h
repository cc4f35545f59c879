/* Which of a table's rows are examples. A row that may have been cut wrongly, or that may or may
 * not be an example, is refused. */
#ifndef RF_DATA_CSV_ROWS_H
#define RF_DATA_CSV_ROWS_H

#include "data/csv/header.h"

/* Set the first three members, and zero the rest. */
typedef struct rf_csv_rows {
    const rf_csv_options *options;
    rf_names wanted;
    const bool *is_number; /* for each wanted column */

    rf_csv csv; /* has the current row */
    rf_csv_header header;
    char *text;
    size_t first_width;        /* the cells in the first example */
    const char *text_until;    /* a row with text is known to end here */
    RF_VECTOR(size_t) skipped; /* the lines of the empty rows just before the current one */
} rf_csv_rows;

/* Borrows `path`. Close the rows even after a failure. */
rf_status rf_csv_rows_open(rf_csv_rows *rows, const char *path);
void rf_csv_rows_close(rf_csv_rows *rows);

/* Goes to the next example, which has a cell for each named column. After the last, csv.row has no
 * cells. */
rf_status rf_csv_rows_next(rf_csv_rows *rows);

#endif
