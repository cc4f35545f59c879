/* Cutting CSV text into rows and cells, as RFC 4180 has it, but with any line ends and with spaces
 * around cells. */
#ifndef RF_DATA_CSV_CELLS_H
#define RF_DATA_CSV_CELLS_H

#include "data/csv/options.h"
#include "data/place.h"

/* Part of the text, without its quotes and the spaces around it. */
typedef struct rf_cell {
    const char *text;
    size_t length, line;
    bool quoted;
} rf_cell;

/* Expands to the two arguments of "%.*s". */
#define RF_CELL_SHOWN(cell) (int)RF_MIN((cell)->length, 80), (cell)->text

/* A row's start in a text, which ends with a NUL and RF_TEXT_PADDING. */
typedef struct rf_csv_position {
    const char *text;
    size_t line;
} rf_csv_position;

/* Set the first four members, and zero the rest. Release it when done. */
typedef struct rf_csv {
    const char *path;
    rf_csv_position next;
    const char *delimiter;
    char quote; /* 0 if cells are not quoted */

    RF_VECTOR(rf_cell) row;
    bool is_empty;    /* no cell of the row has any text */
    bool spans_lines; /* a quoted cell of the row has a line break */
    bool ran_out;     /* the text has ended inside a quoted cell */
    RF_VECTOR(char) text;
} rf_csv;

void rf_csv_release(rf_csv *csv);

/* Reads the next row, which has no cells at the end of the text.
 * Errors: RF_ERR_FORMAT for a misplaced quote. It then stands at the start of that row. */
rf_status rf_csv_next(rf_csv *csv);

/* The same, past any empty rows. */
rf_status rf_csv_next_with_text(rf_csv *csv);

void rf_csv_skip_line(rf_csv *csv);

/* The line at *at as one cell, with no regard to quotes. Moves on to the next. */
rf_cell rf_take_line(rf_csv_position *at);

/* Where the delimiter is a space, drops the empty cells that runs of spaces make in the row. */
void rf_csv_drop_alignment(rf_csv *csv);

/* What the cell stands for: one quote for two, and "\n" for any line end. It lasts until the next
 * call. NULL without memory. */
char *rf_csv_text(rf_csv *csv, const rf_cell *cell);

/* Without the spaces around it, no-break spaces too. */
rf_cell rf_cell_trimmed(rf_cell cell);

/* With the spaces that it has inside its quotes. */
rf_cell rf_cell_untrimmed(const rf_csv *csv, rf_cell cell);

/* After any byte-order mark. Joined files have one where each of them starts. */
const char *rf_after_byte_order_mark(const char *text);

#endif
