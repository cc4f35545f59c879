/* Cutting CSV text into rows and cells, as RFC 4180 has it, but with any line ends and with spaces
 * around cells. */
#ifndef RF_DATA_CSV_CELLS_H
#define RF_DATA_CSV_CELLS_H

#include "base/memory.h"

#define RF_CSV_MAX_COLUMNS ((size_t)1 << 20)

/* Where a cell is, counting from 1. */
typedef struct rf_place {
    const char *path;
    size_t line, column;
} rf_place;

/* Puts "FILE:LINE: column N ("NAME"): " before this thread's message. `name` may be NULL. */
rf_status rf_place_locate(rf_status status, rf_place place, const char *name);

#ifdef __clang_analyzer__
#define rf_place_locate(status, ...) (rf_place_locate(status, __VA_ARGS__), (status))
#endif

/* Part of the text, without its quotes and the spaces around it. */
typedef struct rf_cell {
    const char *text;
    size_t length, line;
    bool quoted;
} rf_cell;

/* Set the first four members, and zero the rest. Release it when done. */
typedef struct rf_csv {
    const char *path;
    const char *next; /* the text that is left, which ends with a NUL and RF_TEXT_PADDING */
    size_t line;      /* of `next` */
    char delimiter;
    RF_VECTOR(rf_cell) row;
    RF_VECTOR(char) text;
} rf_csv;

void rf_csv_release(rf_csv *csv);

/* Reads the next row that is not empty, which has no cells at the end of the text.
 * Errors: RF_ERR_FORMAT for a misplaced quote. It then stands at the start of that row. */
rf_status rf_csv_next(rf_csv *csv);

void rf_csv_skip_line(rf_csv *csv);

/* What the cell stands for: one quote for two, and "\n" for any line end. It lasts until the next
 * call. NULL without memory. */
char *rf_csv_text(rf_csv *csv, const rf_cell *cell);

/* Without the spaces around it, no-break spaces too. */
rf_cell rf_cell_trimmed(rf_cell cell);

#endif
