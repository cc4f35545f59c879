#include "data/csv/table.h"

#include <string.h>

#include "data/csv/decimal.h"
#include "data/csv/numbers.h"
#include "data/csv/rows.h"
#include "data/csv/totals.h"

typedef struct {
    const rf_table_request *request;

    /* Each input's columns in turn. */
    size_t n_columns;
    const char **names;
    bool *is_number;
    rf_large_numbers *large;
    rf_pool pool;

    /* Of the current file. */
    rf_csv_rows rows;
    rf_csv_numbers numbers;
} reader;

static rf_status list_columns(reader *r)
{
    const rf_table_request *request = r->request;
    size_t count = 0;
    for (size_t i = 0; i < request->n_inputs; i++)
        count += rf_input_columns(request->inputs[i]->spec).count;
    r->names = rf_pool_alloc(&r->pool, count, sizeof *r->names);
    r->is_number = rf_pool_alloc(&r->pool, count, sizeof *r->is_number);
    r->large = rf_pool_alloc(&r->pool, count, sizeof *r->large);
    if (!r->names || !r->is_number || !r->large)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < request->n_inputs; i++) {
        rf_values *values = request->inputs[i];
        rf_names columns = rf_input_columns(values->spec);
        if (!values->all.dtype)
            values->all =
                (rf_tensor){ values->spec->type == RF_INPUT_NUMBER ? RF_FLOAT32 : RF_INT64,
                             { columns.count > 1 ? 2 : 1, { 0, (int64_t)columns.count } },
                             NULL };
        for (size_t j = 0; j < columns.count; j++, r->n_columns++) {
            r->names[r->n_columns] = columns.at[j];
            r->is_number[r->n_columns] = !rf_input_has_names(values->spec);
        }
    }
    return RF_OK;
}

static rf_status read_name(reader *r, rf_values *values, const rf_cell *cell,
                           const rf_sighting *where, int64_t *out)
{
    const rf_input_spec *spec = values->spec;
    rf_csv *csv = &r->rows.csv;
    if (spec->is_kept) {
        const rf_cell whole = rf_cell_untrimmed(csv, *cell);
        const char *text = rf_csv_text(csv, &whole);
        return text ? rf_values_encode(values, text, *where, out) : RF_ERR_MEMORY;
    }
    if (rf_csv_is_missing(r->request->options, cell, false))
        return spec->fill ? rf_values_encode(values, NULL, *where, out)
                          : rf_error(RF_ERR_FORMAT,
                                     "the value is missing; inputs.%s.fill can stand in for it",
                                     spec->name);
    const char *name = rf_csv_text(csv, cell);
    return name ? rf_values_encode(values, name, *where, out) : RF_ERR_MEMORY;
}

static rf_status read_cell(reader *r, rf_values *values, size_t column, void *out)
{
    const rf_table_request *request = r->request;
    const size_t index = r->rows.header.wanted[column];
    const rf_cell *cell = &r->rows.csv.row.at[index];
    const rf_sighting where = { { r->rows.csv.path, cell->line, index + 1 },
                                .column = r->names[column] };
    rf_large_numbers *large =
        request->is_for_training && !request->options->allow_rounding ? &r->large[column] : NULL;
    rf_status status = r->is_number[column]
                           ? rf_csv_number(&r->numbers, values->spec, cell, &where, large, out)
                           : read_name(r, values, cell, &where, out);
    if (status != RF_OK && r->rows.csv.is_empty)
        status = rf_error_wrap(status, "the row is empty, so delete it unless it is an example");
    return status == RF_OK ? RF_OK : rf_place_locate(status, where.place, where.column);
}

/* `first` is the input's first column among the reader's. */
static rf_status read_example(reader *r, rf_values *values, size_t first)
{
    const bool floats = values->all.dtype == RF_FLOAT32;
    const bool may_be_plain = floats && !r->request->options->missing.count;
    const size_t width = rf_input_columns(values->spec).count;
    const size_t size = floats ? sizeof(float) : sizeof(int64_t);
    const size_t row = (size_t)values->all.shape.dims[0]++;
    if (!rf_reserve(&values->all.data, &values->capacity, row + 1, width * size))
        return RF_ERR_MEMORY;
    const rf_cell *cells = r->rows.csv.row.at;
    const size_t *indices = r->rows.header.wanted + first;
    for (size_t i = 0; i < width; i++) {
        const rf_cell *cell = &cells[indices[i]];
        void *out = (char *)values->all.data + (row * width + i) * size;
        if (!may_be_plain ||
            !rf_decimal_read_plain(cell->text, cell->length, r->numbers.settled, out))
            RF_TRY(read_cell(r, values, first + i, out));
    }
    return RF_OK;
}

static rf_status note_skipped(const reader *r)
{
    rf_empty_rows *all = r->request->skipped;
    for (size_t i = 0; i < r->rows.skipped.count; i++) {
        const rf_empty_row row = { (*r->request->inputs)->all.shape.dims[0],
                                   { r->rows.csv.path, r->rows.skipped.at[i], 1 } };
        if (!RF_PUSH(all->inner, row))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

static rf_status read_rows(reader *r)
{
    const rf_table_request *request = r->request;
    const rf_csv *csv = &r->rows.csv;
    const int64_t first = (*request->inputs)->all.shape.dims[0];
    size_t last_line = 0;
    for (;; r->numbers.past_first_row = true) {
        RF_TRY(rf_csv_rows_next(&r->rows));
        if (!csv->row.count)
            break;
        RF_TRY(note_skipped(r));
        last_line = csv->row.at[0].line;
        for (size_t i = 0, column = 0; i < request->n_inputs; i++) {
            RF_TRY(read_example(r, request->inputs[i], column));
            column += rf_input_columns(request->inputs[i]->spec).count;
        }
    }
    request->skipped->any_at_end |= r->rows.skipped.count > 0;
    RF_TRY(rf_csv_numbers_finish(&r->numbers, csv->delimiter));
    if (request->options->keeps_empty_rows ||
        !rf_last_row_is_total(request->inputs, request->n_inputs, first))
        return RF_OK;
    return rf_error(RF_ERR_FORMAT,
                    "%s:%zu: the last row has the totals of the rows above; drop it with "
                    "data.csv.skip_footer or, if it is an example, move it up",
                    csv->path, last_line);
}

static rf_status read_file(reader *r, const char *path)
{
    const rf_table_request *request = r->request;
    r->numbers = (rf_csv_numbers){ .options = request->options };
    r->rows =
        (rf_csv_rows){ request->options, { r->names, r->n_columns }, .is_number = r->is_number };
    rf_status status = rf_csv_rows_open(&r->rows, path);
    if (status == RF_OK)
        status = read_rows(r);
    rf_csv_rows_close(&r->rows);
    return status;
}

static rf_status read_files(reader *r)
{
    const rf_names files = r->request->files;
    RF_TRY(list_columns(r));
    const int64_t *rows = (*r->request->inputs)->all.shape.dims;
    for (size_t i = 0; i < files.count; i++) {
        const int64_t before = *rows;
        RF_TRY(read_file(r, files.at[i]));
        r->request->lengths[i] = *rows - before;
    }
    for (size_t i = 0; i < r->n_columns; i++) {
        rf_status status = rf_check_rounding(&r->large[i]);
        if (status != RF_OK)
            return rf_error_wrap(status, "%s%s: column \"%.80s\"", files.at[0],
                                 files.count > 1 ? " and others" : "", r->names[i]);
    }
    return RF_OK;
}

rf_status rf_table_read(const rf_table_request *request)
{
    reader r = { .request = request };
    rf_status status = read_files(&r);
    for (size_t i = 0; i < r.n_columns; i++)
        free(r.large[i].at);
    rf_pool_release(&r.pool);
    return status;
}
