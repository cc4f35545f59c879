#include "data/arrays/casts.h"

#include <inttypes.h>
#include <math.h>

#include "data/csv/decimal.h"
#include "data/csv/rounding.h"
#include "data/elements.h"

#define BYTES_AT_ONCE ((size_t)1 << 20)
#define NUMBERS_AT_ONCE \
    ((size_t)1 << 23) /* that are kept for sorting, unless one column has more */

/* A long double holds every int64 exactly. */
typedef rf_status visitor(void *context, int64_t element, long double value);

static rf_status visit_piece(const rf_tensor *piece, int64_t start, visitor *visit, void *context)
{
    for (int64_t i = 0, count = rf_shape_count(piece->shape); i < count; i++) {
        long double value = piece->dtype == RF_INT64 ? (long double)((int64_t *)piece->data)[i]
                                                     : (long double)rf_tensor_at(piece, i);
        if (isfinite(value))
            RF_TRY(visit(context, start + i, value));
    }
    return RF_OK;
}

static rf_status visit_finite_values(const rf_array *array, visitor *visit, void *context)
{
    rf_tensor piece = rf_array_describe(array);
    const size_t row_bytes = rf_tensor_row_bytes(&piece);
    const int64_t examples = piece.shape.dims[0], width = rf_elements_per_row(piece.shape);
    const int64_t most = (int64_t)RF_MAX(BYTES_AT_ONCE / row_bytes, 1);
    piece.data = rf_alloc_buffer((size_t)most * row_bytes);
    rf_status status = piece.data ? RF_OK : RF_ERR_MEMORY;
    for (int64_t first = 0; first < examples && status == RF_OK; first += most) {
        piece.shape.dims[0] = RF_MIN(most, examples - first);
        status = rf_array_read_run(array, (rf_rows){ first, piece.shape.dims[0] }, piece.data);
        if (status == RF_OK)
            status = visit_piece(&piece, first * width, visit, context);
    }
    free(piece.data);
    return status;
}

/* Whether the dtype or the survey shows that all values are in the range. The dtype is asked first,
 * since the survey has to wait for the array to be unpacked. */
static rf_status is_within(rf_array *array, double least, double most, bool *out)
{
    rf_survey found;
    rf_dtype_range(rf_array_describe(array).dtype, &found.least, &found.most);
    if (found.least < least || found.most > most)
        RF_TRY(rf_array_survey(array, &found));
    *out = found.least >= least && found.most <= most;
    return RF_OK;
}

/* ---- Range ---- */

typedef struct {
    const rf_array *array;
    rf_dtype dtype;
    double least, most;
} range;

static rf_status check_value(void *context, int64_t element, long double value)
{
    const range *r = context;
    if (value >= r->least && value <= r->most)
        return RF_OK;
    rf_status status =
        rf_error(RF_ERR_TYPE, "%.17Lg is outside the range of %s, in which the model takes it",
                 value, rf_dtype_name(r->dtype));
    return rf_array_locate(r->array, status, element);
}

rf_status rf_check_range(rf_array *array, rf_dtype dtype)
{
    range r = { array, dtype, 0, 0 };
    rf_dtype_range(dtype, &r.least, &r.most);
    bool fits;
    RF_TRY(is_within(array, r.least, r.most, &fits));
    return fits ? RF_OK : visit_finite_values(array, check_value, &r);
}

/* ---- Precision ---- */

typedef struct {
    size_t count; /* of its large numbers */
    rf_large_numbers numbers;
} column;

typedef struct {
    column *columns;
    int64_t width;
    int64_t first, end; /* the columns whose numbers are being collected */
} table;

static rf_status count_large(void *context, int64_t element, long double value)
{
    table *t = context;
    if (fabsl(value) >= RF_FLOAT32_WHOLE_LIMIT)
        t->columns[element % t->width].count++;
    return RF_OK;
}

static rf_status collect_large(void *context, int64_t element, long double value)
{
    table *t = context;
    int64_t index = element % t->width;
    if (fabsl(value) < RF_FLOAT32_WHOLE_LIMIT || index < t->first || index >= t->end)
        return RF_OK;
    return RF_PUSH(t->columns[index].numbers, value) ? RF_OK : RF_ERR_MEMORY;
}

/* Takes as many columns from t->first on as memory allows, in one pass over the array. */
static rf_status check_some_columns(const rf_array *array, table *t)
{
    size_t count = 0;
    for (t->end = t->first; t->end < t->width; count += t->columns[t->end++].count)
        if (count && count + t->columns[t->end].count > NUMBERS_AT_ONCE)
            break;
    rf_status status = count ? visit_finite_values(array, collect_large, t) : RF_OK;
    for (int64_t i = t->first; i < t->end; i++) {
        if (status == RF_OK && rf_check_rounding(&t->columns[i].numbers) != RF_OK)
            status = t->width == 1
                         ? RF_ERR_FORMAT
                         : rf_error_wrap(RF_ERR_FORMAT, "element %" PRId64 " of each example", i);
        free(t->columns[i].numbers.at);
    }
    return status;
}

rf_status rf_check_float32_precision(rf_array *array)
{
    const rf_tensor whole = rf_array_describe(array);
    bool is_exact = whole.dtype == RF_FLOAT32;
    if (!is_exact)
        RF_TRY(is_within(array, -RF_FLOAT32_WHOLE_LIMIT, RF_FLOAT32_WHOLE_LIMIT, &is_exact));
    if (is_exact)
        return RF_OK;
    table t = { .width = rf_elements_per_row(whole.shape) };
    t.columns = rf_alloc((size_t)t.width, sizeof *t.columns);
    rf_status status = t.columns ? visit_finite_values(array, count_large, &t) : RF_ERR_MEMORY;
    for (; t.first < t.width && status == RF_OK; t.first = t.end)
        status = check_some_columns(array, &t);
    free(t.columns);
    return status;
}
