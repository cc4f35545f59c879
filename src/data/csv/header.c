#include "data/csv/header.h"

#include <string.h>
#include <strings.h>

#include "data/csv/decimal.h"
#include "data/csv/unicode.h"

#define ROWS_SEARCHED 100
#define NAMES_SHOWN 12

/* Each returns NULL without memory. */
static char *trimmed(rf_pool *pool, const char *name)
{
    rf_cell cell = rf_cell_trimmed((rf_cell){ .text = name, .length = strlen(name) });
    return rf_join_accents(rf_pool_format(pool, "%.*s", (int)cell.length, cell.text));
}

static const char *folded(rf_pool *pool, const char *name)
{
    return rf_fold_case(trimmed(pool, name));
}

/* ---- Which row it is ---- */

typedef struct {
    const char *start;
    size_t line;
    char delimiter;
    size_t matches, cells;
} candidate;

/* Excel's "sep=;". */
static void read_sep_line(rf_csv *csv)
{
    const char *at = csv->next + (*csv->next == '"');
    if (strncasecmp(at, "sep=", 4) != 0 || !at[4] || strchr("\"\r\n", at[4]))
        return;
    if (!csv->delimiter)
        csv->delimiter = at[4];
    rf_csv_skip_line(csv);
}

/* Only a row with more of the wanted names, or with as many among more cells, beats an earlier one.
 * Without any wanted names, it is the first row. */
static rf_status search(rf_csv *csv, const rf_vocabulary *wanted, candidate *best)
{
    for (int rows = 0; rows < (wanted->names.count ? ROWS_SEARCHED : 1) && *csv->next; rows++) {
        candidate row = { csv->next, csv->line, csv->delimiter, 0, 0 };
        rf_status status = rf_csv_next(csv);
        if (status == RF_ERR_FORMAT) { /* a title may have any quotes, and so may another dialect */
            rf_csv_skip_line(csv);
            continue;
        }
        RF_TRY(status);
        for (; row.cells < csv->row.count; row.cells++) {
            const char *name = rf_fold_case(rf_csv_text(csv, &csv->row.at[row.cells]));
            if (!name)
                return RF_ERR_MEMORY;
            row.matches += rf_vocabulary_find(wanted, name) >= 0;
        }
        row.matches = RF_MIN(row.matches, wanted->names.count);
        if (row.matches > best->matches ||
            (row.matches == best->matches && row.cells > best->cells && (row.matches || !rows)))
            *best = row;
    }
    return RF_OK;
}

static rf_status go_to_header(rf_csv *csv, const rf_csv_options *options,
                              const rf_vocabulary *wanted)
{
    char usual[] = ",;\t|", given[] = { csv->delimiter, '\0' };
    if (options->decimal == ',' || options->thousands == ',') { /* a lone column has no commas */
        usual[0] = ';';
        usual[1] = ',';
    }
    const char *delimiters = *given ? given : usual;
    const candidate top = { csv->next, csv->line, *delimiters, 0, 0 };
    candidate best = top;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        csv->next = top.start;
        csv->line = top.line;
        csv->delimiter = *delimiter;
        RF_TRY(search(csv, wanted, &best));
    }
    csv->next = best.start;
    csv->line = best.line;
    csv->delimiter = best.delimiter;
    return RF_OK;
}

static rf_status read_names(rf_csv *csv, const rf_csv_options *options, rf_pool *pool,
                            rf_csv_header *out)
{
    rf_names given = options->header;
    if (!given.count)
        RF_TRY(rf_csv_next(csv));
    *out = (rf_csv_header){ .count = given.count ? given.count : csv->row.count };
    if (!out->count)
        return rf_error(RF_ERR_FORMAT, "%s is empty", csv->path);
    out->line = given.count ? 0 : csv->row.at[0].line;
    out->names = rf_pool_alloc(pool, out->count, sizeof *out->names);
    for (size_t i = 0; out->names && i < out->count; i++) {
        const char *name = given.count ? given.at[i] : rf_csv_text(csv, &csv->row.at[i]);
        out->names[i] = name ? trimmed(pool, name) : NULL;
        if (!out->names[i])
            return RF_ERR_MEMORY;
        if (*out->names[i])
            out->n_named = i + 1;
    }
    return out->names ? RF_OK : RF_ERR_MEMORY;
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
    rf_decimal number;
    const char *first = header->names[0], *hint = "";
    if (rf_decimal_parse(first, strlen(first), &number))
        hint = "; if the file has no header, name its columns in data.csv.header";
    else if (header->count == 1)
        hint = "; if that is several columns, set data.csv.delimiter";
    return rf_error(RF_ERR_NOT_FOUND, "%s:%zu: there is no column \"%s\"; the header has %s%s%s",
                    path, header->line, name, list, more, hint);
}

/* The header's columns that are alike but for their case. */
typedef struct namesake {
    size_t index;
    const struct namesake *earlier;
} namesake;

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

static rf_status find_columns(const char *path, const rf_csv_header *header, rf_names wanted,
                              rf_pool *pool, rf_map *by_name, size_t *indices)
{
    namesake *columns = rf_pool_alloc(pool, header->count, sizeof *columns);
    for (size_t i = 0; i < header->count; i++) {
        const char *key = folded(pool, header->names[i]);
        if (!columns || !key)
            return RF_ERR_MEMORY;
        columns[i] = (namesake){ i, rf_map_get(by_name, key) };
        RF_TRY(rf_map_put(by_name, key, &columns[i]));
    }
    for (size_t i = 0; i < wanted.count; i++) {
        const char *name = trimmed(pool, wanted.at[i]), *key = folded(pool, wanted.at[i]);
        if (!name || !key)
            return RF_ERR_MEMORY;
        RF_TRY(pick(path, header, rf_map_get(by_name, key), name, &indices[i]));
    }
    return RF_OK;
}

rf_status rf_csv_read_header(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                             rf_pool *pool, rf_csv_header *out, size_t *indices)
{
    csv->delimiter = options->delimiter;
    read_sep_line(csv);
    rf_vocabulary sought = { 0 };
    rf_status status = RF_OK;
    for (size_t i = 0; !options->header.count && i < wanted.count && status == RF_OK; i++) {
        const char *key = folded(pool, wanted.at[i]);
        status = key ? rf_vocabulary_add(&sought, key, NULL) : RF_ERR_MEMORY;
    }
    if (status == RF_OK)
        status = go_to_header(csv, options, &sought);
    rf_vocabulary_release(&sought);
    RF_TRY(status);
    RF_TRY(read_names(csv, options, pool, out));

    rf_map by_name = { 0 };
    status = find_columns(csv->path, out, wanted, pool, &by_name, indices);
    rf_map_release(&by_name, NULL);
    return status;
}
