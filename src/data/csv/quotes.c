#include "data/csv/quotes.h"

#include <string.h>

#include "data/csv/numbers.h"

/* Whether the text, cut at its delimiters, has `count` cells. They are compared with the row's from
 * `first` on: where that has a number, a number adds to *likeness and a name takes from it. */
static bool compare_cells(const rf_csv *csv, const rf_csv_options *options, const char *text,
                          const char *end, size_t first, size_t count, int *likeness)
{
    const size_t delimiter_length = strlen(csv->delimiter);
    for (size_t i = first; i < first + count; i++) {
        const char *next = memmem(text, (size_t)(end - text), csv->delimiter, delimiter_length);
        if (!next != (i + 1 == first + count))
            return false;
        rf_cell cell = rf_cell_trimmed(
            (rf_cell){ .text = text, .length = (size_t)((next ? next : end) - text) });
        if (rf_csv_is_number(options, &csv->row.at[i]) && !rf_csv_is_missing(options, &cell, true))
            *likeness += rf_csv_is_number(options, &cell) ? 1 : -1;
        text = next ? next + delimiter_length : end;
    }
    return true;
}

/* The cell's first line would then end a row, and its last line would begin one. Some columns,
 * such as ticket codes, have numbers in some rows only. */
static bool may_hold_rows(const rf_csv *csv, const rf_csv_options *options, size_t column)
{
    const rf_cell cell = rf_cell_untrimmed(csv, csv->row.at[column]);
    const char *end = cell.text + cell.length, *first_end = cell.text, *last = end;
    while (first_end < end && *first_end != '\r' && *first_end != '\n')
        first_end++;
    /* Spreadsheets and CSV libraries end rows with CRLF, and the lines in a cell with LF. */
    if (first_end == end || (*first_end == '\n' && memcmp(csv->next.text - 2, "\r\n", 2) == 0))
        return false;
    while (last[-1] != '\r' && last[-1] != '\n')
        last--;
    int likeness = 0;
    return compare_cells(csv, options, cell.text, first_end, column, csv->row.count - column,
                         &likeness) &&
           compare_cells(csv, options, last, end, 0, column + 1, &likeness) && likeness >= 0;
}

rf_status rf_csv_check_quotes(const rf_csv *csv, const rf_csv_options *options)
{
    if (!csv->spans_lines || options->quote)
        return RF_OK;
    for (size_t i = 0; i < csv->row.count; i++)
        if (csv->row.at[i].quoted && may_hold_rows(csv, options, i))
            return rf_place_locate(
                rf_error(
                    RF_ERR_FORMAT,
                    "the quote that opens this cell joins the lines up to %zu, which look like "
                    "rows of their own; set data.csv.quote to none if they are, or to '\"' if "
                    "they are one row",
                    csv->next.line - 1),
                (rf_place){ csv->path, csv->row.at[i].line, i + 1 }, NULL);
    return RF_OK;
}
