#include "data/csv/table.h"

#include <string.h>

#include "data/csv/decimal.h"
#include "data/csv/numbers.h"
#include "data/csv/text_file.h"
#include "data/csv/unicode.h"

typedef struct {
    rf_csv csv;
    rf_csv_header header;
    rf_csv_numbers numbers;
    rf_values *const *inputs;
    size_t n_inputs;
    RF_VECTOR(const char *) wanted; /* each input's columns in turn */
    size_t *indices;                /* of those, within a row */
    rf_pool pool;
} reader;

static rf_status add_input(reader *r, rf_values *values)
{
    rf_names columns = rf_input_columns(values->spec);
    if (!values->all.dtype)
        values->all = (rf_tensor){ values->spec->type == RF_INPUT_NUMBER ? RF_FLOAT32 : RF_INT64,
                                   { columns.count > 1 ? 2 : 1, { 0, (int64_t)columns.count } },
                                   NULL };
    for (size_t i = 0; i < columns.count; i++)
        if (!RF_PUSH(r->wanted, columns.at[i]))
            return RF_ERR_MEMORY;
    return RF_OK;
}

static rf_status check_length(const reader *r)
{
    const rf_csv_header *header = &r->header;
    size_t cells = r->csv.row.count, column = RF_MIN(cells, header->count);
    if (cells >= header->n_named && cells <= header->count)
        return RF_OK;
    const char *hint = "";
    if (cells > header->count && r->csv.delimiter == ',')
        hint = header->count > 1 ? "; a cell with a comma in it needs quotes"
                                 : "; for decimal commas, set data.csv.decimal to \",\"";
    return rf_place_locate(rf_error(RF_ERR_FORMAT,
                                    "the row has %zu cell%s, but the header has %zu%s", cells,
                                    cells == 1 ? "" : "s", header->count, hint),
                           (rf_place){ r->csv.path, r->csv.row.at[0].line, column + 1 },
                           column < header->count ? header->names[column] : NULL);
}

/* As in files that were joined end to end. In a lone column, it could as well be a value. */
static bool repeats_header(const reader *r)
{
    for (size_t i = 0; i < r->header.n_named; i++) {
        const rf_cell *cell = &r->csv.row.at[i];
        const char *name = r->header.names[i];
        if (strncmp(name, cell->text, cell->length) != 0 || name[cell->length])
            return false;
    }
    return r->header.n_named > 1;
}

static rf_status read_name(reader *r, rf_values *values, const rf_cell *cell,
                           const rf_sighting *where, int64_t *out)
{
    if (!cell->length && !values->spec->fill)
        return rf_error(RF_ERR_FORMAT, "the value is missing; inputs.%s.fill can stand in for it",
                        values->spec->name);
    const char *name = cell->length ? rf_csv_text(&r->csv, cell) : values->spec->fill;
    return name ? rf_values_encode(values, name, *where, out) : RF_ERR_MEMORY;
}

/* `column` counts within the input. */
static rf_status read_cell(reader *r, rf_values *values, size_t column, size_t index, void *out)
{
    const rf_input_spec *spec = values->spec;
    const rf_cell *cell = &r->csv.row.at[index];
    const rf_sighting where = { { r->csv.path, cell->line, index + 1 },
                                rf_input_columns(spec).at[column] };
    rf_status status = rf_input_has_names(spec)
                           ? read_name(r, values, cell, &where, out)
                           : rf_csv_number(&r->numbers, spec, cell, &where, out);
    return status == RF_OK ? RF_OK : rf_place_locate(status, where.place, where.column);
}

static rf_status read_example(reader *r, rf_values *values, const size_t *indices)
{
    bool floats = values->all.dtype == RF_FLOAT32;
    size_t width = rf_input_columns(values->spec).count,
           size = floats ? sizeof(float) : sizeof(int64_t);
    size_t row = (size_t)values->all.shape.dims[0]++;
    if (!rf_reserve(&values->all.data, &values->capacity, row + 1, width * size))
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < width; i++) {
        const rf_cell *cell = &r->csv.row.at[indices[i]];
        void *out = (char *)values->all.data + (row * width + i) * size;
        if (!floats || !rf_decimal_read_short(cell->text, cell->length, r->numbers.settled, out))
            RF_TRY(read_cell(r, values, i, indices[i], out));
    }
    return RF_OK;
}

static rf_status read_rows(reader *r)
{
    for (size_t i = 0; i < r->n_inputs; i++)
        RF_TRY(add_input(r, r->inputs[i]));
    r->indices = rf_pool_alloc(&r->pool, r->wanted.count, sizeof *r->indices);
    if (!r->indices)
        return RF_ERR_MEMORY;
    RF_TRY(rf_csv_read_header(&r->csv, r->numbers.options,
                              (rf_names){ r->wanted.at, r->wanted.count }, &r->pool, &r->header,
                              r->indices));
    for (;;) {
        RF_TRY(rf_csv_next(&r->csv));
        if (!r->csv.row.count)
            return rf_csv_numbers_finish(&r->numbers, r->csv.delimiter);
        RF_TRY(check_length(r));
        if (repeats_header(r))
            continue;
        const size_t *indices = r->indices;
        for (size_t i = 0; i < r->n_inputs; i++) {
            RF_TRY(read_example(r, r->inputs[i], indices));
            indices += rf_input_columns(r->inputs[i]->spec).count;
        }
    }
}

rf_status rf_table_read(const char *path, const rf_csv_options *options, rf_values *const *inputs,
                        size_t n_inputs)
{
    char *text = NULL;
    rf_status status = rf_text_file_read(path, options->encoding, &text);
    reader r = {
        .csv = { .path = path, .next = status == RF_OK ? rf_join_accents(text) : "", .line = 1 },
        .numbers.options = options,
        .inputs = inputs,
        .n_inputs = n_inputs
    };
    if (status == RF_OK)
        status = read_rows(&r);
    rf_csv_release(&r.csv);
    free(r.wanted.at);
    rf_pool_release(&r.pool);
    free(text);
    return status;
}
