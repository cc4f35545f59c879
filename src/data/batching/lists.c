#include "data/batching/lists.h"

#include <string.h>

#include "data/elements.h"

#define ENDS_AT_ONCE 65536

/* Consecutive rows of an array of ends. */
typedef struct {
    const rf_array *array;
    int64_t width, most;
    rf_rows rows;
    int64_t *at;
} run;

static rf_status begin_runs(const rf_array *ends, run *r)
{
    *r = (run){ ends, .width = rf_elements_per_row(rf_array_describe(ends).shape) };
    r->most = RF_MAX(RF_MIN(ENDS_AT_ONCE / r->width, rf_array_describe(ends).shape.dims[0]), 1);
    r->at = rf_alloc((size_t)(r->most * r->width), sizeof *r->at);
    return r->at ? RF_OK : RF_ERR_MEMORY;
}

/* After the last run, there are no rows. */
static rf_status next_run(run *r)
{
    r->rows.first += r->rows.count;
    r->rows.count = RF_MIN(r->most, rf_array_describe(r->array).shape.dims[0] - r->rows.first);
    return rf_array_read_run(r->array, r->rows, r->at);
}

/* ---- Bounds ---- */

/* Puts `total` in a min-heap of the `size` largest so far, in place of the least. */
static void keep_if_large(int64_t *heap, int64_t size, int64_t total)
{
    if (total <= heap[0])
        return;
    int64_t at = 0;
    for (int64_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && heap[child + 1] < heap[child];
        if (heap[child] >= total)
            break;
        heap[at] = heap[child];
    }
    heap[at] = total;
}

static int largest_first(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x < y) - (x > y);
}

static rf_status find_largest(run *r, int64_t *heap, int64_t size, int64_t *longest)
{
    int64_t before = 0;
    do {
        RF_TRY(next_run(r));
        for (const int64_t *row = r->at; row < r->at + r->rows.count * r->width; row += r->width) {
            keep_if_large(heap, size, row[r->width - 1] - before);
            for (int64_t i = 0; i < r->width; before = row[i++])
                *longest = RF_MAX(*longest, row[i] - before);
        }
    } while (r->rows.count);
    qsort(heap, (size_t)size, sizeof *heap, largest_first);
    return RF_OK;
}

rf_status rf_lists_measure(const rf_array *ends, int64_t largest_batch, rf_list_bounds *bounds)
{
    if (!bounds->most_items)
        bounds->most_items = rf_alloc((size_t)largest_batch + 1, sizeof *bounds->most_items);
    int64_t *totals = rf_alloc((size_t)largest_batch, sizeof *totals);
    run r = { 0 };
    rf_status status = bounds->most_items && totals ? begin_runs(ends, &r) : RF_ERR_MEMORY;
    if (status == RF_OK)
        status = find_largest(&r, totals, largest_batch, &bounds->longest);
    for (int64_t n = 1, sum = 0; status == RF_OK && n <= largest_batch; n++) {
        sum += totals[n - 1];
        bounds->most_items[n] = RF_MAX(bounds->most_items[n], sum);
    }
    free(r.at);
    free(totals);
    return status;
}

/* ---- Reading ---- */

/* Sets the spans of a few examples, and finds the run of each one's items. The ends of an example
 * and of the one before it take the room of its spans, until those replace them. */
static rf_status read_spans(const rf_array *ends, const int64_t *rows, size_t count, int64_t *spans,
                            int64_t *n_items, rf_rows *runs)
{
    const int64_t width = rf_elements_per_row(rf_array_describe(ends).shape);
    rf_rows halves[2 * RF_RUNS_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        halves[2 * i] = (rf_rows){ RF_MAX(rows[i] - 1, 0), 1 };
        halves[2 * i + 1] = (rf_rows){ rows[i], 1 };
    }
    RF_TRY(rf_array_read_runs(ends, halves, 2 * count, spans));
    for (size_t i = 0; i < count; i++, spans += 2 * width) {
        rf_rows own = { rows[i] ? spans[width - 1] : 0, 0 };
        for (int64_t k = 0; k < width; k++) {
            const int64_t length = spans[width + k] - own.first - own.count;
            spans[2 * k] = *n_items + own.count;
            spans[2 * k + 1] = length;
            own.count += length;
        }
        *n_items += own.count;
        runs[i] = own;
    }
    return RF_OK;
}

rf_status rf_lists_read(const rf_array *items, const rf_array *ends, const int64_t *rows,
                        int64_t count, void *out, int64_t *spans, int64_t *n_items)
{
    const int64_t width = rf_elements_per_row(rf_array_describe(ends).shape);
    const size_t size = rf_dtype_size(rf_array_describe(items).dtype);
    *n_items = 0;
    for (int64_t first = 0; first < count; first += RF_RUNS_AT_ONCE) {
        const size_t some = (size_t)RF_MIN(count - first, RF_RUNS_AT_ONCE);
        char *next = (char *)out + (size_t)*n_items * size;
        rf_rows runs[RF_RUNS_AT_ONCE];
        RF_TRY(read_spans(ends, rows + first, some, spans + 2 * width * first, n_items, runs));
        RF_TRY(rf_array_read_runs(items, runs, some, next));
    }
    return RF_OK;
}

static rf_status find_difference(run *a, run *b, int64_t *out)
{
    *out = -1;
    do {
        RF_TRY(next_run(a));
        RF_TRY(next_run(b));
        for (int64_t i = 0; *out < 0 && i < a->rows.count * a->width; i++)
            if (a->at[i] != b->at[i])
                *out = a->rows.first + i / a->width;
    } while (a->rows.count && *out < 0);
    return RF_OK;
}

rf_status rf_lists_compare(const rf_array *ends, const rf_array *other_ends, int64_t *out)
{
    run a = { 0 }, b = { 0 };
    bool has_room = begin_runs(ends, &a) == RF_OK && begin_runs(other_ends, &b) == RF_OK;
    rf_status status = has_room ? find_difference(&a, &b, out) : RF_ERR_MEMORY;
    free(a.at);
    free(b.at);
    return status;
}
