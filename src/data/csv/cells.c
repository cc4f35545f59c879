#include "data/csv/cells.h"

#include <endian.h>
#include <string.h>

rf_status(rf_place_locate)(rf_status status, rf_place place, const char *name)
{
    if (name && *name)
        return rf_error_wrap(status, "%s:%zu: column %zu (\"%.80s\")", place.path, place.line,
                             place.column, name);
    return rf_error_wrap(status, "%s:%zu: column %zu", place.path, place.line, place.column);
}

void rf_csv_release(rf_csv *csv)
{
    free(csv->row.at);
    free(csv->text.at);
}

static bool is_space(char c)
{
    return c == ' ' || c == '\t';
}

static bool is_no_break_space(const char *text)
{
    return text[0] == '\xC2' && text[1] == '\xA0';
}

rf_cell rf_cell_trimmed(rf_cell cell)
{
    const char *end = cell.text + cell.length;
    while (cell.text < end && (is_space(*cell.text) || is_no_break_space(cell.text)))
        cell.text += is_space(*cell.text) ? 1 : 2;
    while (cell.text < end &&
           (is_space(end[-1]) || (end - cell.text > 1 && is_no_break_space(end - 2))))
        end -= is_space(end[-1]) ? 1 : 2;
    cell.length = (size_t)(end - cell.text);
    return cell;
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r' || c == '\0';
}

/* Python's csv module writes "\r\r\n" on Windows, unless it is told of newlines. */
static const char *after_line_end(const char *at)
{
    size_t returns = at[0] != '\r' ? 0 : at[1] == '\r' && at[2] == '\n' ? 2 : 1;
    return at + returns + (at[returns] == '\n');
}

void rf_csv_skip_line(rf_csv *csv)
{
    csv->next = after_line_end(csv->next + strcspn(csv->next, "\r\n"));
    csv->line++;
}

static const char *after_spaces(const rf_csv *csv, const char *at)
{
    while (is_space(*at) && *at != csv->delimiter)
        at++;
    return at;
}

static rf_status refuse_quote(const rf_csv *csv, const rf_cell *cell, const char *problem)
{
    return rf_place_locate(rf_error(RF_ERR_FORMAT, "the quote that opens this cell %s", problem),
                           (rf_place){ csv->path, cell->line, csv->row.count + 1 }, NULL);
}

static rf_status read_quoted(rf_csv *csv, rf_cell *cell)
{
    const char *at = ++cell->text;
    for (at += strcspn(at, "\"\r\n"); *at != '"' || at[1] == '"'; at += strcspn(at, "\"\r\n")) {
        if (!*at)
            return refuse_quote(csv, cell, "is never closed");
        csv->line += *at != '"';
        at = *at == '"' ? at + 2 : after_line_end(at);
    }
    cell->length = (size_t)(at - cell->text);
    cell->quoted = true;
    csv->next = after_spaces(csv, at + 1);
    if (*csv->next != csv->delimiter && !ends_line(*csv->next))
        return refuse_quote(csv, cell,
                            "closes before the cell ends; a quote within is written \"\"");
    return RF_OK;
}

/* Any cell, from csv->next to its end. */
static rf_status read_cell(rf_csv *csv, rf_cell *cell)
{
    const char *at = after_spaces(csv, csv->next);
    *cell = (rf_cell){ .text = at, .line = csv->line };
    if (*at == '"') {
        RF_TRY(read_quoted(csv, cell));
    } else {
        while (*at != csv->delimiter && !ends_line(*at))
            at++;
        cell->length = (size_t)(at - cell->text);
        csv->next = at;
    }
    *cell = rf_cell_trimmed(*cell);
    return RF_OK;
}

/* Finds the first byte that is a delimiter or outside '#' to DEL, eight at a time. Each test sets
 * the top bit of the first byte that it holds for, and of none before. */
static const char *end_of_plain_text(const char *at, char delimiter)
{
    const uint64_t ones = 0x0101010101010101U, tops = 0x80 * ones;
    for (;; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = le64toh(word);
        uint64_t others = word ^ (ones * (unsigned char)delimiter);
        uint64_t found = (word | (word - ones * ('"' + 1)) | (others - ones)) & tops;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
}

static rf_status make_room(rf_csv *csv, size_t cells)
{
    if (cells >= RF_CSV_MAX_COLUMNS)
        return rf_error(RF_ERR_FORMAT, "%s:%zu: the row has more cells than the limit of %zu",
                        csv->path, csv->line, RF_CSV_MAX_COLUMNS);
    if (!rf_reserve(&csv->row.at, &csv->row.capacity, cells + 1, sizeof(rf_cell)))
        return RF_ERR_MEMORY;
    csv->row.capacity = RF_MIN(csv->row.capacity, RF_CSV_MAX_COLUMNS);
    return RF_OK;
}

static rf_status read_row(rf_csv *csv, bool *empty)
{
    const char delimiter = csv->delimiter, *at = csv->next;
    size_t count = 0, length = 0;
    do {
        if (count == csv->row.capacity)
            RF_TRY(make_room(csv, count));
        rf_cell *cell = &csv->row.at[count];
        const char *end = end_of_plain_text(at, delimiter);
        if (*end == delimiter || ends_line(*end)) {
            *cell = (rf_cell){ at, (size_t)(end - at), csv->line, false };
        } else {
            csv->next = at;
            csv->row.count = count;
            RF_TRY(read_cell(csv, cell));
            end = csv->next;
        }
        length += cell->length;
        count++;
        at = end + 1;
    } while (at[-1] == delimiter);
    csv->next = at - 1;
    csv->row.count = count;

    /* A table of one column writes a missing value as "", to tell it from an empty row. */
    *empty = !length && (count > 1 || !csv->row.at[0].quoted);
    rf_csv_skip_line(csv);
    return RF_OK;
}

rf_status rf_csv_next(rf_csv *csv)
{
    for (bool empty = true; empty;) {
        csv->row.count = 0;
        if (!*csv->next)
            break;
        const char *start = csv->next;
        size_t line = csv->line;
        rf_status status = read_row(csv, &empty);
        if (status != RF_OK) {
            csv->next = start;
            csv->line = line;
            return status;
        }
    }
    return RF_OK;
}

char *rf_csv_text(rf_csv *csv, const rf_cell *cell)
{
    if (!rf_reserve(&csv->text.at, &csv->text.capacity, cell->length + 1, 1))
        return NULL;
    char *out = csv->text.at;
    for (const char *at = cell->text; at < cell->text + cell->length;) {
        if (*at == '\r') {
            *out++ = '\n';
            at = after_line_end(at);
        } else {
            *out++ = *at;
            at += *at == '"' && cell->quoted ? 2 : 1;
        }
    }
    *out = '\0';
    return csv->text.at;
}
