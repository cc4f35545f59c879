#include "checkpoint/segment.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "kernels/cpu/elementwise/bfloat16.h"

#define PIECE_BYTES ((size_t)256 << 10)

/* A tensor's datasets in a segment. */
typedef struct {
    const char *rows, *keys, *last_seen, *removed;
} names;

static rf_status name_datasets(const char *group, rf_pool *pool, names *out)
{
    *out = (names){ rf_pool_format(pool, "%s/rows", group), rf_pool_format(pool, "%s/keys", group),
                    rf_pool_format(pool, "%s/last_seen", group),
                    rf_pool_format(pool, "%s/removed", group) };
    return out->rows && out->keys && out->last_seen && out->removed ? RF_OK : RF_ERR_MEMORY;
}

/* bfloat16 is stored as its bits. */
static rf_tensor as_stored(const rf_tensor *whole, bool is_bfloat16, size_t rows, void *data)
{
    return (rf_tensor){ is_bfloat16 ? RF_INT16 : whole->dtype,
                        rf_shape_with_rows(whole->shape, (int64_t)rows), data };
}

static rf_tensor numbers(size_t count, const int64_t *data)
{
    return rf_tensor_view(RF_INT64, RF_SHAPE((int64_t)count), data);
}

static size_t rows_per_piece(size_t row_bytes, size_t all)
{
    return RF_MIN(PIECE_BYTES / (row_bytes + 2 * sizeof(int64_t)) + 1, all);
}

int64_t rf_segment_bytes(const rf_stored_tensor *tensor)
{
    const rf_tensor row = as_stored(&tensor->whole, tensor->table.is_bfloat16, 1, NULL);
    size_t key = sizeof(int64_t), last_seen = sizeof(int64_t);
    size_t bytes = rf_tensor_bytes(&row) + key;
    if (tensor->table.is_keyed && !tensor->is_optimizer_state)
        bytes += last_seen;
    return tensor->whole.shape.dims[0] * (int64_t)bytes +
           tensor->table.sightings * (int64_t)(sizeof(int32_t) + key + last_seen);
}

rf_status rf_keyed_piece(const rf_tensor *whole, rf_pool *pool, rf_keyed_rows *out)
{
    size_t bytes = rf_tensor_row_bytes(whole), most = 16 * rows_per_piece(bytes, SIZE_MAX);
    *out = (rf_keyed_rows){ as_stored(whole, false, most, rf_pool_alloc(pool, most, bytes)),
                            rf_pool_alloc(pool, most, sizeof *out->keys),
                            rf_pool_alloc(pool, most, sizeof *out->last_seen) };
    return out->rows.data && out->keys && out->last_seen ? RF_OK : RF_ERR_MEMORY;
}

/* ---- Writing ---- */

typedef struct {
    rf_hdf5 *file;
    const char *dataset;
    names names;
    const rf_table *column;
    const rf_table_delta *delta;
    bool has_last_seen;
    size_t cursor;
    int64_t *keys, *last_seen;
    char *rows;
    rf_tensor checked; /* one row; it has no data unless rows must be finite */
} writer;

static rf_status take_row(writer *w, size_t i)
{
    const rf_table *column = w->column;
    rf_keyed_slot row = rf_table_delta_next(w->delta, &w->cursor);
    w->keys[i] = row.key;
    if (w->has_last_seen)
        w->last_seen[i] = rf_key_entry_at(&column->index, row.slot)->last_seen;
    memcpy(w->rows + i * column->row_bytes, rf_table_row(column, row.slot), column->row_bytes);
    if (!w->checked.data)
        return RF_OK;
    rf_table_get(column, row.slot, w->checked.data);
    if (rf_tensor_find_non_finite(&w->checked) < 0)
        return RF_OK;
    return rf_error(RF_ERR_NUMERIC, "variable \"%s\" holds a NaN or an infinity, in %s %" PRId64,
                    strchr(w->dataset, '/') + 1, column->form.is_keyed ? "the row of key" : "row",
                    row.key);
}

/* With no `first`, it declares the datasets as that long. */
static rf_status put(const writer *w, const size_t *first, size_t count)
{
    const char *datasets[] = { w->names.rows, w->names.keys, w->names.last_seen };
    const rf_tensor parts[] = {
        as_stored(&w->column->whole, w->column->form.is_bfloat16, count, w->rows),
        numbers(count, w->keys),
        numbers(count, w->last_seen),
    };
    for (size_t i = 0; i < RF_LENGTH(parts) - !w->has_last_seen; i++)
        RF_TRY(first ? rf_hdf5_write_rows(w->file, datasets[i], (int64_t)*first, &parts[i])
                     : rf_hdf5_declare(w->file, datasets[i], &parts[i]));
    return RF_OK;
}

static rf_status write_group(writer *w, bool require_finite, rf_pool *pool)
{
    const rf_table *column = w->column;
    size_t all = w->delta->count, most = rows_per_piece(column->row_bytes, all);
    RF_TRY(name_datasets(w->dataset, pool, &w->names));
    w->keys = rf_pool_alloc(pool, most, sizeof *w->keys);
    w->last_seen = rf_pool_alloc(pool, most, sizeof *w->last_seen);
    w->rows = rf_pool_alloc(pool, most, column->row_bytes);
    void *row = rf_pool_alloc(pool, rf_tensor_row_bytes(&column->whole), 1);
    if (!w->keys || !w->last_seen || !w->rows || !row)
        return RF_ERR_MEMORY;
    w->checked = as_stored(&column->whole, false, 1, require_finite ? row : NULL);

    RF_TRY(put(w, NULL, all));
    for (size_t first = 0; first < all; first += most) {
        size_t count = RF_MIN(most, all - first);
        for (size_t i = 0; i < count; i++)
            RF_TRY(take_row(w, i));
        RF_TRY(put(w, &first, count));
    }
    const rf_tensor removed = numbers(w->delta->n_removed, w->delta->removed);
    return rf_hdf5_write(w->file, w->names.removed, &removed);
}

rf_status rf_segment_write(rf_hdf5 *file, const char *dataset, const rf_table *column,
                           const rf_table_delta *delta, bool require_finite)
{
    writer w = { file, dataset, .column = column, .delta = delta,
                 .has_last_seen = column->form.is_keyed && column->owner == column };
    rf_pool pool = { 0 };
    rf_status status = write_group(&w, require_finite, &pool);
    rf_pool_release(&pool);
    return status;
}

/* ---- Reading ---- */

/* One segment's keys that have rows, or those that it removes. */
typedef struct {
    size_t segment;
    bool has_last_seen;
    size_t all, loaded; /* of its keys */
    size_t at, count;   /* within the piece in memory */
    int64_t *keys, *last_seen;
    char *rows; /* NULL for removals */
} stream;

struct rf_segment_reader {
    const char *folder;
    rf_stored_tensor tensor;
    names names;
    size_t row_bytes; /* as stored */
    int64_t position; /* rows so far */
    stream **heap;    /* of those that have not ended; see comes_first() */
    size_t n_streams;
    rf_pool pool;
};

static rf_status malformed(const rf_segment_reader *r)
{
    return rf_error(RF_ERR_FORMAT, "%s: the segments do not hold each row of \"%s\" once",
                    r->folder, r->tensor.name);
}

/* A file is open only while a piece is read, since there may be more than a process can have. */
static rf_status open_segment(const rf_segment_reader *r, size_t segment, rf_hdf5 **out)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/" RF_SEGMENT_FILE, r->folder, segment));
    return rf_hdf5_open(path.text, out);
}

static rf_status load_piece(const rf_segment_reader *r, rf_hdf5 *file, stream *s)
{
    int64_t first = (int64_t)s->loaded, previous = first ? s->keys[s->count - 1] : 0;
    s->at = 0;
    s->count = rows_per_piece(r->row_bytes, s->all - s->loaded);
    s->loaded += s->count;
    const rf_tensor keys = numbers(s->count, s->keys), last_seen = numbers(s->count, s->last_seen);
    const rf_tensor rows =
        as_stored(&r->tensor.whole, r->tensor.table.is_bfloat16, s->count, s->rows);
    RF_TRY(rf_hdf5_read_rows(file, s->rows ? r->names.keys : r->names.removed, first, &keys));
    for (size_t i = 0; i < s->count; previous = s->keys[i++])
        if ((first || i) && s->keys[i] <= previous)
            return malformed(r);
    if (s->has_last_seen)
        RF_TRY(rf_hdf5_read_rows(file, r->names.last_seen, first, &last_seen));
    return s->rows ? rf_hdf5_read_rows(file, r->names.rows, first, &rows) : RF_OK;
}

/* Of the entries for one key, the newest counts. */
static bool comes_first(const stream *a, const stream *b)
{
    int64_t x = a->keys[a->at], y = b->keys[b->at];
    return x != y ? x < y : a->segment > b->segment;
}

static void sift_down(rf_segment_reader *r, size_t at)
{
    stream **heap = r->heap;
    for (size_t child; (child = 2 * at + 1) < r->n_streams; at = child) {
        child += child + 1 < r->n_streams && comes_first(heap[child + 1], heap[child]);
        if (!comes_first(heap[child], heap[at]))
            return;
        stream *lower = heap[at];
        heap[at] = heap[child];
        heap[child] = lower;
    }
}

static rf_status add_stream(rf_segment_reader *r, rf_hdf5 *file, size_t segment, bool has_rows)
{
    rf_tensor keys;
    RF_TRY(rf_hdf5_describe(file, has_rows ? r->names.keys : r->names.removed, &keys));
    if (keys.shape.rank != 1)
        return malformed(r);
    size_t all = (size_t)keys.shape.dims[0], most = rows_per_piece(r->row_bytes, all);
    if (!all)
        return RF_OK;
    stream s = { segment, .all = all, .keys = rf_pool_alloc(&r->pool, most, sizeof(int64_t)),
                 .last_seen = rf_pool_alloc(&r->pool, most, sizeof(int64_t)),
                 .rows = has_rows ? rf_pool_alloc(&r->pool, most, r->row_bytes) : NULL };
    if (!s.keys || !s.last_seen || (has_rows && !s.rows))
        return RF_ERR_MEMORY;
    if (has_rows)
        RF_TRY(rf_hdf5_has(file, r->names.last_seen, &s.has_last_seen));
    RF_TRY(load_piece(r, file, &s));
    r->heap[r->n_streams] = rf_pool_copy(&r->pool, &s, 1, sizeof s);
    return r->heap[r->n_streams++] ? RF_OK : RF_ERR_MEMORY;
}

static rf_status add_streams(rf_segment_reader *r, rf_hdf5 *file, size_t segment)
{
    bool has_tensor = false;
    RF_TRY(rf_hdf5_has(file, r->names.keys, &has_tensor));
    if (!has_tensor)
        return RF_OK;
    RF_TRY(add_stream(r, file, segment, true));
    return add_stream(r, file, segment, false);
}

static rf_status open_reader(rf_segment_reader *r, size_t n_segments)
{
    const rf_tensor row = as_stored(&r->tensor.whole, r->tensor.table.is_bfloat16, 1, NULL);
    r->row_bytes = rf_tensor_bytes(&row);
    r->tensor.dataset = rf_pool_format(&r->pool, "%s", r->tensor.dataset);
    r->heap = rf_pool_alloc(&r->pool, 2 * n_segments, sizeof(stream *));
    if (!r->tensor.dataset || !r->heap)
        return RF_ERR_MEMORY;
    RF_TRY(name_datasets(r->tensor.dataset, &r->pool, &r->names));
    for (size_t segment = 0; segment < n_segments; segment++) {
        rf_hdf5 *file;
        RF_TRY(open_segment(r, segment, &file));
        RF_TRY(rf_hdf5_close(file, add_streams(r, file, segment)));
    }
    for (size_t at = r->n_streams; at-- > 0;)
        sift_down(r, at);
    return RF_OK;
}

rf_status rf_segment_reader_open(const char *folder, size_t n_segments,
                                 const rf_stored_tensor *tensor, rf_segment_reader **out)
{
    rf_segment_reader *r = rf_alloc(1, sizeof *r);
    if (!r)
        return RF_ERR_MEMORY;
    *r = (rf_segment_reader){ .folder = folder, .tensor = *tensor };
    rf_status status = open_reader(r, n_segments);
    if (status == RF_OK)
        *out = r;
    else
        rf_segment_reader_destroy(r);
    return status;
}

void rf_segment_reader_destroy(rf_segment_reader *reader)
{
    if (reader)
        rf_pool_release(&reader->pool);
    free(reader);
}

bool rf_segment_reader_reaches(const rf_segment_reader *reader, const rf_stored_tensor *tensor,
                               int64_t first)
{
    return reader && reader->position <= first &&
           strcmp(reader->tensor.dataset, tensor->dataset) == 0;
}

static rf_status pass_key(rf_segment_reader *r, int64_t key)
{
    for (; r->n_streams; sift_down(r, 0)) {
        stream *s = r->heap[0];
        if (s->keys[s->at] != key)
            break;
        if (++s->at < s->count)
            continue;
        if (s->loaded == s->all) {
            r->heap[0] = r->heap[--r->n_streams];
            continue;
        }
        rf_hdf5 *file;
        RF_TRY(open_segment(r, s->segment, &file));
        RF_TRY(rf_hdf5_close(file, load_piece(r, file, s)));
    }
    return RF_OK;
}

static void give_row(const rf_segment_reader *r, const stream *s, const rf_keyed_rows *out,
                     size_t i)
{
    const void *row = s->rows + s->at * r->row_bytes;
    void *to = (char *)out->rows.data + i * rf_tensor_row_bytes(&out->rows);
    if (r->tensor.table.is_bfloat16)
        rf_bfloat16_widen(row, r->row_bytes / sizeof(uint16_t), to);
    else
        memcpy(to, row, r->row_bytes);
    if (out->keys)
        out->keys[i] = s->keys[s->at];
    if (out->last_seen)
        out->last_seen[i] = s->last_seen[s->at];
}

rf_status rf_segment_reader_read(rf_segment_reader *r, int64_t first, const rf_keyed_rows *out)
{
    if (out->rows.dtype != r->tensor.whole.dtype)
        return rf_error(RF_ERR_TYPE, "%s: variable \"%s\" is stored as %s, expected %s", r->folder,
                        r->tensor.name, rf_dtype_name(r->tensor.whole.dtype),
                        rf_dtype_name(out->rows.dtype));
    for (int64_t end = first + out->rows.shape.dims[0]; r->position < end;) {
        const stream *s = r->n_streams ? r->heap[0] : NULL;
        if (!s || (!r->tensor.table.is_keyed && s->keys[s->at] != r->position))
            return malformed(r);
        if (s->rows && r->position >= first)
            give_row(r, s, out, (size_t)(r->position - first));
        r->position += s->rows != NULL;
        RF_TRY(pass_key(r, s->keys[s->at]));
    }
    return RF_OK;
}
