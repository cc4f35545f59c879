#include "data/csv/cells.h"

#include <endian.h>
#include <string.h>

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

rf_cell rf_cell_untrimmed(const rf_csv *csv, rf_cell cell)
{
    for (; cell.quoted && cell.text[-1] != csv->quote; cell.length++)
        cell.text--;
    while (cell.quoted && cell.text[cell.length] != csv->quote)
        cell.length++;
    return cell;
}

const char *rf_after_byte_order_mark(const char *text)
{
    while (text[0] == '\xEF' && text[1] == '\xBB' && text[2] == '\xBF')
        text += 3;
    return text;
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
    csv->next.text = after_line_end(csv->next.text + strcspn(csv->next.text, "\r\n"));
    csv->next.line++;
}

rf_cell rf_take_line(rf_csv_position *at)
{
    const char *start = rf_after_byte_order_mark(at->text);
    const rf_cell line = { start, strcspn(start, "\r\n"), at->line++, false };
    at->text = after_line_end(start + line.length);
    return rf_cell_trimmed(line);
}

static bool ends_cell(const rf_csv *csv, const char *at)
{
    const char *delimiter = csv->delimiter;
    if (*at != *delimiter)
        return ends_line(*at);
    return !delimiter[1] || strncmp(at, delimiter, strlen(delimiter)) == 0;
}

static const char *after_spaces(const rf_csv *csv, const char *at)
{
    while (is_space(*at) && !ends_cell(csv, at))
        at++;
    return at;
}

static rf_status refuse_quote(const rf_csv *csv, const rf_cell *cell, const char *problem)
{
    return rf_place_locate(rf_error(RF_ERR_FORMAT,
                                    "the quote that opens this cell %s; write a quote inside a "
                                    "quoted cell twice or, if the file does not quote its cells, "
                                    "set data.csv.quote to none",
                                    problem),
                           (rf_place){ csv->path, cell->line, csv->row.count + 1 }, NULL);
}

static rf_status read_quoted(rf_csv *csv, rf_cell *cell)
{
    const char quote = csv->quote, stops[] = { quote, '\r', '\n', '\0' };
    const char *at = ++cell->text;
    for (at += strcspn(at, stops); *at != quote || at[1] == quote; at += strcspn(at, stops)) {
        csv->ran_out = !*at;
        if (csv->ran_out)
            return refuse_quote(csv, cell, "is never closed");
        csv->next.line += *at != quote;
        at = *at == quote ? at + 2 : after_line_end(at);
    }
    cell->length = (size_t)(at - cell->text);
    cell->quoted = true;
    csv->next.text = after_spaces(csv, at + 1);
    return ends_cell(csv, csv->next.text) ? RF_OK
                                          : refuse_quote(csv, cell, "closes before the cell ends");
}

/* Any cell, from csv->next to its end. */
static rf_status read_cell(rf_csv *csv, rf_cell *cell)
{
    const char *at = after_spaces(csv, csv->next.text);
    *cell = (rf_cell){ .text = at, .line = csv->next.line };
    if (*at && *at == csv->quote) {
        RF_TRY(read_quoted(csv, cell));
    } else {
        while (!ends_cell(csv, at))
            at++;
        cell->length = (size_t)(at - cell->text);
        csv->next.text = at;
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
                        csv->path, csv->next.line, RF_CSV_MAX_COLUMNS);
    if (!rf_reserve(&csv->row.at, &csv->row.capacity, cells + 1, sizeof(rf_cell)))
        return RF_ERR_MEMORY;
    csv->row.capacity = RF_MIN(csv->row.capacity, RF_CSV_MAX_COLUMNS);
    return RF_OK;
}

static rf_status read_row(rf_csv *csv)
{
    const char delimiter = *csv->delimiter, *at = rf_after_byte_order_mark(csv->next.text), *end;
    const size_t delimiter_length = strlen(csv->delimiter);
    const bool is_usual = delimiter_length == 1 && (csv->quote == '"' || !csv->quote);
    size_t count = 0, length = 0;
    do {
        if (count == csv->row.capacity)
            RF_TRY(make_room(csv, count));
        rf_cell *cell = &csv->row.at[count];
        end = end_of_plain_text(at, delimiter);
        if (is_usual && (*end == delimiter || ends_line(*end))) {
            *cell = (rf_cell){ at, (size_t)(end - at), csv->next.line, false };
        } else {
            csv->next.text = at;
            csv->row.count = count;
            RF_TRY(read_cell(csv, cell));
            end = csv->next.text;
        }
        length += cell->length;
        count++;
        at = end + delimiter_length;
    } while (*end == delimiter);
    csv->next.text = end;
    csv->row.count = count;

    /* A table of one column writes a missing value as "", to tell it from an empty row. */
    csv->is_empty = !length && (count > 1 || !csv->row.at[0].quoted);
    csv->spans_lines = csv->next.line != csv->row.at[0].line;
    rf_csv_skip_line(csv);
    return RF_OK;
}

rf_status rf_csv_next(rf_csv *csv)
{
    const rf_csv_position start = csv->next;
    csv->row.count = 0;
    csv->is_empty = csv->ran_out = false;
    rf_status status = *start.text ? read_row(csv) : RF_OK;
    if (status != RF_OK)
        csv->next = start;
    return status;
}

rf_status rf_csv_next_with_text(rf_csv *csv)
{
    do
        RF_TRY(rf_csv_next(csv));
    while (csv->is_empty);
    return RF_OK;
}

void rf_csv_drop_alignment(rf_csv *csv)
{
    if (strcmp(csv->delimiter, " ") != 0 || !csv->row.count)
        return;
    size_t count = 0;
    for (size_t i = 0; i < csv->row.count; i++)
        if (csv->row.at[i].length || csv->row.at[i].quoted)
            csv->row.at[count++] = csv->row.at[i];
    csv->row.count = RF_MAX(count, 1);
}

char *rf_csv_text(rf_csv *csv, const rf_cell *cell)
{
    if (!rf_reserve(&csv->text.at, &csv->text.capacity, cell->length + 1, 1))
        return NULL;
    char *out = csv->text.at;
    const int quote = cell->quoted ? csv->quote : '\0';
    const char *end = cell->text + cell->length;
    for (const char *at = cell->text; at < end;) {
        if (*at == '\r') {
            char rest[3] = { 0 }; /* a cell of another format has no padding after it */
            memcpy(rest, at, RF_MIN(sizeof rest, (size_t)(end - at)));
            *out++ = '\n';
            at += after_line_end(rest) - rest;
        } else {
            *out++ = *at;
            at += *at == quote ? 2 : 1;
        }
    }
    *out = '\0';
    return csv->text.at;
}
