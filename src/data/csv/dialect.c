#include "data/csv/dialect.h"

#include <string.h>
#include <strings.h>

#include "data/categories/unicode.h"
#include "data/categories/vocabulary.h"
#include "data/csv/decimal.h"

#define ROWS_SEARCHED 100

const char *rf_csv_column_name(rf_pool *pool, const char *name, bool fold)
{
    char *composed = !name ? NULL : fold ? rf_unicode_fold(name) : rf_unicode_compose(name);
    if (!composed)
        return NULL;
    rf_cell cell = rf_cell_trimmed((rf_cell){ .text = composed, .length = strlen(composed) });
    name = rf_pool_format(pool, "%.*s", (int)cell.length, cell.text);
    free(composed);
    return name;
}

/* ---- The delimiters to try ---- */

/* Excel's "sep=;". */
static rf_status read_sep_line(rf_csv *csv, rf_pool *pool)
{
    const char *at = csv->next.text + (*csv->next.text == '"');
    if (strncasecmp(at, "sep=", 4) != 0 || !at[4] || strchr("\"\r\n", at[4]))
        return RF_OK;
    if (!csv->delimiter)
        csv->delimiter =
            rf_pool_format(pool, "%.*s", (int)strcspn(at + 4, ",\"\r\n") + (at[4] == ','), at + 4);
    rf_csv_skip_line(csv);
    return csv->delimiter ? RF_OK : RF_ERR_MEMORY;
}

static bool is_named_for_tabs(const char *path)
{
    for (const char *dot = strchr(basename(path), '.'); dot; dot = strchr(dot + 1, '.'))
        if (strncasecmp(dot, ".tsv", 4) == 0 || strncasecmp(dot, ".tab", 4) == 0)
            return true;
    return false;
}

/* A table of one column gets the first, so that must be one which its cells do not hold. */
static rf_names usual_delimiters(const char *path, const rf_csv_options *options)
{
    static const char *const orders[][4] = {
        { ",", ";", "\t", "|" },
        { ";", ",", "\t", "|" },
        { "\t", ",", ";", "|" },
    };
    bool numbers_have_commas = options->decimal == ',' || options->thousands == ',';
    return (rf_names){ orders[is_named_for_tabs(path) ? 2 : numbers_have_commas],
                       RF_LENGTH(*orders) };
}

/* Reads a row that is not empty. A title may have any quotes, and so may another dialect, so a line
 * that cannot be read is passed over, and gives no cells. */
static rf_status sample_row(rf_csv *csv)
{
    rf_status status = rf_csv_next_with_text(csv);
    if (status != RF_ERR_FORMAT)
        return status;
    csv->row.count = 0;
    rf_csv_skip_line(csv);
    return RF_OK;
}

/* ---- A file with a header ---- */

typedef struct {
    rf_csv_position start;
    const char *delimiter;
    size_t matches, cells;
} candidate;

typedef struct {
    rf_csv *csv;
    rf_vocabulary names; /* that are sought, folded */
    int rows;            /* that are searched */
    candidate best;
} search;

/* A row beats an earlier one by having more of the names, or as many among more cells. Once a row
 * of several cells has them all, the rows below it are data, whatever they hold. */
static bool beats_best(const search *s, const candidate *row, bool is_first)
{
    const candidate *best = &s->best;
    if (row->matches != best->matches)
        return row->matches > best->matches;
    if (best->matches == s->names.names.count && best->cells > 1 &&
        row->start.line != best->start.line)
        return row->start.line < best->start.line && row->cells > 1;
    return row->cells > best->cells && (row->matches || is_first);
}

static rf_status consider_row(search *s, bool is_first)
{
    rf_csv *csv = s->csv;
    candidate row = { csv->next, csv->delimiter, 0, 0 };
    RF_TRY(sample_row(csv));
    for (; row.cells < csv->row.count; row.cells++) {
        const char *text = rf_csv_text(csv, &csv->row.at[row.cells]);
        char *name = text ? rf_unicode_fold(text) : NULL;
        if (!name)
            return RF_ERR_MEMORY;
        row.matches += rf_vocabulary_find(&s->names, name) >= 0;
        free(name);
    }
    row.matches = RF_MIN(row.matches, s->names.names.count);
    if (beats_best(s, &row, is_first))
        s->best = row;
    return RF_OK;
}

static rf_status search_rows(search *s)
{
    rf_csv *csv = s->csv;
    for (int row = 0; row < s->rows && *csv->next.text; row++) {
        /* NumPy and others write the header as a comment. Among spaces, the # is no cell. */
        const rf_csv_position start = csv->next;
        const bool is_comment = *start.text == '#';
        if (!is_comment || *csv->delimiter != ' ')
            RF_TRY(consider_row(s, row == 0));
        if (is_comment) {
            csv->next = (rf_csv_position){ start.text + strspn(start.text, "# "), start.line };
            RF_TRY(consider_row(s, row == 0));
        }
    }
    return RF_OK;
}

/* Leaves `csv` at the best of its first `rows` rows, with that row's delimiter. */
static rf_status find_names(rf_csv *csv, rf_names delimiters, rf_names names, int rows,
                            candidate *out)
{
    const rf_csv_position top = csv->next;
    search s = { csv, .rows = rows, .best = { top, *delimiters.at, 0, 0 } };
    rf_status status = RF_OK;
    for (size_t i = 0; i < names.count && status == RF_OK; i++) {
        const char *name = rf_csv_column_name(&s.names.pool, names.at[i], true);
        status = name ? rf_vocabulary_add(&s.names, name, NULL) : RF_ERR_MEMORY;
    }
    for (size_t i = 0; i < delimiters.count && status == RF_OK; i++) {
        csv->next = top;
        csv->delimiter = delimiters.at[i];
        status = search_rows(&s);
    }
    rf_vocabulary_release(&s.names);
    csv->next = s.best.start;
    csv->delimiter = s.best.delimiter;
    *out = s.best;
    return status;
}

/* ---- A file whose columns the config names ---- */

/* New data for a model may have a header where the training data had none. */
static rf_status find_own_header(rf_csv *csv, rf_names delimiters, rf_names given, size_t n_wanted,
                                 bool *found)
{
    const rf_csv_position top = csv->next;
    candidate first;
    RF_TRY(find_names(csv, delimiters, given, 1, &first));
    bool are_numbers = rf_decimal_parse(*given.at, strlen(*given.at), &(rf_decimal){ 0 });
    *found = !are_numbers && first.matches >= RF_MIN(n_wanted, 2);
    if (!*found)
        csv->next = top;
    else if (first.matches < first.cells && first.cells == given.count)
        return rf_error(RF_ERR_FORMAT,
                        "%s:%zu: the row has some of the names in data.csv.header, so it may be "
                        "data or a header; if it is a header, set data.csv.header to null, and "
                        "otherwise put the names above it",
                        csv->path, first.start.line);
    return RF_OK;
}

/* How many of the first rows have `width` cells, perhaps with a trailing delimiter. */
static rf_status count_rows_of_width(rf_csv *csv, size_t width, int *out)
{
    const rf_csv_position top = csv->next;
    for (int row = 0; row < ROWS_SEARCHED && *csv->next.text; row++) {
        RF_TRY(sample_row(csv));
        *out +=
            csv->row.count == width || (csv->row.count == width + 1 && !csv->row.at[width].length);
    }
    csv->next = top;
    return RF_OK;
}

static rf_status find_delimiter(rf_csv *csv, const rf_csv_options *options, rf_names delimiters)
{
    const char *best = *delimiters.at, *rival = NULL;
    int most = 0;
    for (size_t i = 0; options->header.count > 1 && i < delimiters.count; i++) {
        int rows = 0;
        csv->delimiter = delimiters.at[i];
        RF_TRY(count_rows_of_width(csv, options->header.count, &rows));
        if (rows > most) {
            best = csv->delimiter;
            rival = NULL;
            most = rows;
        } else if (rows && rows == most) {
            rival = csv->delimiter;
        }
    }
    /* Cells seldom hold tabs, and may well hold the others. */
    csv->delimiter = rival && *rival == '\t' ? rival : best;
    if (rival && *csv->delimiter != '\t' && !(*rival == ',' && options->decimal == ','))
        return rf_error(RF_ERR_FORMAT,
                        "%s: both \"%s\" and \"%s\" cut the rows into %zu cells; set "
                        "data.csv.delimiter",
                        csv->path, best, rival, options->header.count);
    return RF_OK;
}

rf_status rf_csv_find_dialect(rf_csv *csv, const rf_csv_options *options, rf_names wanted,
                              rf_pool *pool, bool *has_header)
{
    csv->next.text = rf_after_byte_order_mark(csv->next.text);
    csv->delimiter = options->delimiter;
    RF_TRY(read_sep_line(csv, pool));
    const char *known = csv->delimiter;
    rf_names delimiters = known ? (rf_names){ &known, 1 } : usual_delimiters(csv->path, options);
    *has_header = true;
    if (!options->header.count)
        return find_names(csv, delimiters, wanted, ROWS_SEARCHED, &(candidate){ 0 });
    RF_TRY(find_own_header(csv, delimiters, options->header, wanted.count, has_header));
    return *has_header ? RF_OK : find_delimiter(csv, options, delimiters);
}
