/* Which of a table's rows are examples. A row that may have been cut wrongly, or that may or may
 * not be an example, is refused. */
#ifndef RF_DATA_CSV_ROWS_H
#define RF_DATA_CSV_ROWS_H

#include "data/csv/header.h"
#include "data/csv/text_file.h"

/* Set the first three members, and zero the rest. */
typedef struct rf_csv_rows {
    const rf_csv_options *options;
    rf_names wanted;
    const bool *is_number; /* for each wanted column */

    rf_csv csv; /* has the current row */
    rf_csv_header header;
    rf_text_file *file;
    const char *limit;         /* rows that start here or later are left */
    size_t first_width;        /* the cells in the first example */
    const char *text_until;    /* a row with text is known to end here */
    RF_VECTOR(size_t) skipped; /* the lines of the empty rows just before the current one */
} rf_csv_rows;

/* Reads the header in the file's first window. Close the rows even after a failure. */
rf_status rf_csv_rows_open(rf_csv_rows *rows, rf_text_file *file);
void rf_csv_rows_close(rf_csv_rows *rows);

/* Takes what may be the footer off each window, whose rows start at `at`. */
rf_status rf_csv_rows_hide_footer(rf_csv_rows *rows, rf_csv_position at);

/* Sets `part` to read some of the rows of `opened`, whose header it borrows. It is zeroed at first,
 * and is released rather than closed. */
void rf_csv_rows_follow(rf_csv_rows *part, const rf_csv_rows *opened, rf_csv_position start,
                        const char *limit);
void rf_csv_rows_release(rf_csv_rows *part);

/* Goes to the next example, which has a cell for each named column. csv.row has no cells at the
 * limit, or at a row that only a later window can tell about. */
rf_status rf_csv_rows_next(rf_csv_rows *rows);

#endif
