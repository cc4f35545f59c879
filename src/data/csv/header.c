#include "data/csv/header.h"

#include <ctype.h>
#include <string.h>

#include "data/categories/unicode.h"
#include "data/csv/decimal.h"
#include "data/csv/dialect.h"

#define NAMES_SHOWN 12

/* The header's columns that are alike but for their case. */
typedef struct namesake {
    size_t index;
    const struct namesake *earlier;
} namesake;

static bool is_number(const char *name)
{
    rf_decimal number;
    return rf_decimal_parse(name, strlen(name), &number);
}

/* ---- The names ---- */

static rf_status add_name(rf_csv_header *header, size_t index, const char *text)
{
    const char *name = rf_csv_column_name(&header->pool, text, false);
    const char *key = rf_csv_column_name(&header->pool, text, true);
    namesake *column = rf_pool_alloc(&header->pool, 1, sizeof *column);
    if (!name || !key || !column)
        return RF_ERR_MEMORY;
    header->names[index] = name;
    if (*name)
        header->n_named = index + 1;
    const unsigned char initial = (unsigned char)*text;
    header->initials[tolower(initial)] = header->initials[toupper(initial)] = true;
    *column = (namesake){ index, rf_map_get(&header->by_name, key) };
    return rf_map_put(&header->by_name, key, column);
}

/* From `given`, or from the next row if that is empty. */
static rf_status read_names(rf_csv *csv, rf_names given, rf_csv_header *header)
{
    if (!given.count) {
        RF_TRY(rf_csv_next_with_text(csv));
        rf_csv_drop_alignment(csv);
    }
    header->count = given.count ? given.count : csv->row.count;
    if (!header->count)
        return rf_error(RF_ERR_FORMAT, "%s is empty", csv->path);
    header->line = given.count ? 0 : csv->row.at[0].line;
    header->names = rf_pool_alloc(&header->pool, header->count, sizeof *header->names);
    if (!header->names)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < header->count; i++)
        RF_TRY(add_name(header, i, given.count ? given.at[i] : rf_csv_text(csv, &csv->row.at[i])));
    return RF_OK;
}

/* ---- Which column is which ---- */

static rf_status refuse_missing(const char *path, const rf_csv_header *header, const char *name)
{
    char list[NAMES_SHOWN * 48] = "";
    for (size_t i = 0, length = 0; i < RF_MIN(header->count, NAMES_SHOWN); i++)
        length += (size_t)sprintf(list + length, "%s\"%.40s\"", i ? ", " : "", header->names[i]);
    const char *more = header->count > NAMES_SHOWN ? " and more" : "";
    if (!header->line)
        return rf_error(RF_ERR_NOT_FOUND, "%s: there is no column \"%s\"; data.csv.header has %s%s",
                        path, name, list, more);
    const char *hint = "";
    if (is_number(header->names[0]))
        hint = "; if the file has no header, name its columns in data.csv.header";
    else if (header->count == 1)
        hint = "; if that is several columns, set data.csv.delimiter";
    return rf_error(RF_ERR_NOT_FOUND, "%s:%zu: there is no column \"%s\"; the header has %s%s%s",
                    path, header->line, name, list, more, hint);
}

/* The very name beats one in another case. */
static rf_status pick(const char *path, const rf_csv_header *header, const namesake *namesakes,
                      const char *name, size_t *out)
{
    bool any_exact = false;
    for (const namesake *column = namesakes; column; column = column->earlier)
        any_exact |= strcmp(header->names[column->index], name) == 0;
    const namesake *found = NULL;
    for (const namesake *column = namesakes; column; column = column->earlier) {
        if (any_exact && strcmp(header->names[column->index], name) != 0)
            continue;
        if (found)
            return rf_error(RF_ERR_FORMAT,
                            "%s:%zu: both column %zu and column %zu are named \"%s\"; rename one",
                            path, RF_MAX(header->line, 1), column->index + 1, found->index + 1,
                            name);
        found = column;
    }
    if (!found)
        return refuse_missing(path, header, name);
    *out = found->index;
    return RF_OK;
}

rf_status rf_csv_read_header(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                             rf_csv_header *out)
{
    *out = (rf_csv_header){ 0 };
    bool has_header;
    RF_TRY(rf_csv_find_dialect(csv, options, wanted, &out->pool, &has_header));
    RF_TRY(read_names(csv, has_header ? (rf_names){ 0 } : options->header, out));
    out->wanted = rf_pool_alloc(&out->pool, wanted.count, sizeof *out->wanted);
    for (size_t i = 0; i < wanted.count; i++) {
        const char *name = rf_csv_column_name(&out->pool, wanted.at[i], false);
        const char *key = rf_csv_column_name(&out->pool, wanted.at[i], true);
        if (!out->wanted || !name || !key)
            return RF_ERR_MEMORY;
        RF_TRY(pick(csv->path, out, rf_map_get(&out->by_name, key), name, &out->wanted[i]));
    }
    return RF_OK;
}

void rf_csv_header_release(rf_csv_header *header)
{
    rf_map_release(&header->by_name, NULL);
    rf_pool_release(&header->pool);
}

/* ---- The header again ---- */

/* A quick test, which nearly every row of values fails. In a lone column, the name is a value. */
static bool may_be_header(const rf_csv *csv, const rf_csv_header *header)
{
    for (const rf_cell *cell = csv->row.at; cell < csv->row.at + header->n_named; cell++)
        if (!header->initials[cell->length ? (unsigned char)*cell->text : 0] &&
            rf_is_ascii(cell->text, RF_MIN(cell->length, 1)))
            return false;
    return header->n_named > 1;
}

rf_status rf_csv_repeats_header(rf_csv *csv, const rf_csv_header *header, bool *out)
{
    *out = false;
    if (!may_be_header(csv, header))
        return RF_OK;
    bool in_order = true, are_numbers = true;
    size_t index_sum = 0; /* of squares, which comes to 0 if the row has each name once */
    for (size_t i = 0; i < header->n_named; i++) {
        const char *text = rf_csv_text(csv, &csv->row.at[i]);
        char *key = text ? rf_unicode_fold(text) : NULL;
        if (!key)
            return RF_ERR_MEMORY;
        const namesake *column = rf_map_get(&header->by_name, key);
        free(key);
        if (!column)
            return RF_OK;
        while (column->earlier && column->index > i)
            column = column->earlier;
        in_order &= column->index == i;
        index_sum += column->index * column->index - i * i;
        are_numbers &= !*text || is_number(text);
    }
    if (are_numbers ? !in_order || !header->line : index_sum != 0)
        return RF_OK;
    *out = true;
    if (in_order && !are_numbers)
        return RF_OK;
    return rf_error(RF_ERR_FORMAT,
                    "%s:%zu: the row repeats the header%s; give joined files one by one or, if the "
                    "row is data, rename a column",
                    csv->path, csv->row.at[0].line,
                    in_order ? ", whose names are numbers" : " in another order");
}
