#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <string.h>

#include "checkpoint/folders.h"
#include "compile/plan_ops.h"
#include "data/categories/keys.h"
#include "kernels/cpu/copy.h"

/* ---- Opening ---- */

static rf_status locate(rf_checkpoint *checkpoint, const char *path, bool is_folder)
{
    checkpoint->path = rf_pool_format(&checkpoint->pool, "%s", path);
    checkpoint->file_path =
        rf_pool_format(&checkpoint->pool, "%s%s", path, is_folder ? "/" RF_INDEX_FILE : "");
    if (!checkpoint->path || !checkpoint->file_path)
        return RF_ERR_MEMORY;
    bool has_parts = true;
    if (is_folder)
        RF_TRY(rf_folder_is_checkpoint(path, &has_parts));
    if (!has_parts)
        return rf_error(RF_ERR_NOT_FOUND, "%s is not a checkpoint: it has no " RF_INDEX_FILE, path);
    if (is_folder && !rf_path_exists(checkpoint->file_path) && errno == ENOENT)
        return rf_error(RF_ERR_FORMAT, "%s is missing", checkpoint->file_path);
    rf_path absolute;
    RF_TRY(rf_path_absolute(NULL, checkpoint->file_path, &absolute));
    return rf_path_parent(absolute.text, &checkpoint->folder);
}

static rf_status unsealed(const char *path)
{
    return rf_error(RF_ERR_FORMAT,
                    "%s is damaged: it has lost its checksum, by being cut short or edited", path);
}

/* People edit models. An index is of no use unless it is as it was written, so HDF5 gets to parse
 * no more of it than its version. */
static rf_status open_unsealed(rf_checkpoint *checkpoint, bool is_folder)
{
    const char *path = checkpoint->file_path;
    int64_t version = 0;
    rf_status status = rf_hdf5_open(path, &checkpoint->file);
    if (status == RF_OK)
        status = rf_contents_read_version(path, checkpoint->file, &checkpoint->pool, &version);
    if (status != RF_OK)
        return is_folder && status == RF_ERR_FORMAT ? unsealed(path) : status;
    bool is_index = false;
    RF_TRY(rf_contents_is_index(checkpoint->file, &is_index));
    bool is_spoilt = version && (is_index || rf_seal_is_marred(path));
    return is_folder || is_spoilt ? unsealed(path) : RF_OK;
}

static rf_status read_file(rf_checkpoint *checkpoint, bool is_folder)
{
    const char *path = checkpoint->file_path;
    RF_TRY(rf_seal_check(path, &checkpoint->sealed));
    bool is_hdf5 = false;
    RF_TRY(rf_hdf5_recognize(path, &is_hdf5));
    if (!is_folder && !is_hdf5 && rf_safetensors_recognize(path))
        return rf_safetensors_open(path, &checkpoint->pool, &checkpoint->safetensors,
                                   &checkpoint->contents);
    if (!is_folder && !is_hdf5)
        return rf_error(RF_ERR_NOT_FOUND,
                        "%s is not a model or a checkpoint: it is not HDF5 or safetensors", path);
    if (checkpoint->sealed)
        RF_TRY(rf_hdf5_open(path, &checkpoint->file));
    else
        RF_TRY(open_unsealed(checkpoint, is_folder));
    return rf_contents_read(path, checkpoint->file, &checkpoint->pool, &checkpoint->contents);
}

static rf_status load(rf_checkpoint *checkpoint, const char *path)
{
    checkpoint->pin = rf_pin_take(path);
    bool is_tensorflows = rf_tf_checkpoint_recognize(path);
    bool is_folder = !is_tensorflows && rf_path_is_folder(path);
    RF_TRY(locate(checkpoint, path, is_folder));
    RF_TRY(is_tensorflows ? rf_tf_checkpoint_open(path, &checkpoint->pool, &checkpoint->tensorflow,
                                                  &checkpoint->contents)
                          : read_file(checkpoint, is_folder));
    const rf_contents *contents = &checkpoint->contents;
    for (size_t i = 0; i < contents->n_tensors; i++) {
        const rf_stored_tensor *tensor = &contents->tensors[i];
        if (rf_map_get(&checkpoint->by_name, tensor->name))
            return rf_error(RF_ERR_FORMAT, "%s has two tensors \"%s\"", path, tensor->name);
        RF_TRY(rf_map_put(&checkpoint->by_name, tensor->name, (void *)tensor));
    }
    checkpoint->verified = rf_pool_alloc(&checkpoint->pool, contents->n_shards, sizeof(bool));
    return checkpoint->verified ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_checkpoint_load(const char *path, rf_checkpoint **out)
{
    rf_checkpoint *checkpoint = rf_alloc(1, sizeof *checkpoint);
    if (!checkpoint)
        return RF_ERR_MEMORY;
    rf_status status = load(checkpoint, path);
    if (status == RF_OK)
        *out = checkpoint;
    else
        rf_checkpoint_destroy(checkpoint);
    return status;
}

rf_status rf_checkpoint_open(const char *path, rf_checkpoint **out)
{
    RF_REQUIRE(path);
    RF_REQUIRE(out);
    rf_status status = rf_checkpoint_load(path, out);
    return status == RF_ERR_NOT_FOUND || status == RF_ERR_TYPE ? RF_ERR_FORMAT : status;
}

void rf_checkpoint_destroy(rf_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    (void)rf_hdf5_close(checkpoint->file, RF_OK); /* it was only read */
    rf_safetensors_close(checkpoint->safetensors);
    rf_tf_checkpoint_close(checkpoint->tensorflow);
    rf_segment_reader_destroy(checkpoint->reader);
    rf_pin_release(&checkpoint->pin);
    rf_map_release(&checkpoint->by_name, NULL);
    rf_pool_release(&checkpoint->pool);
    free(checkpoint);
}

/* ---- What it holds ---- */

int64_t rf_checkpoint_step(const rf_checkpoint *checkpoint)
{
    return checkpoint ? checkpoint->contents.step : 0;
}

static const rf_note *find_note(const rf_checkpoint *checkpoint, const char *key, bool is_text)
{
    const rf_contents *contents = &checkpoint->contents;
    for (const rf_note *note = contents->notes; note < contents->notes + contents->n_notes; note++)
        if ((note->text != NULL) == is_text && strcmp(note->key, key) == 0)
            return note;
    return NULL;
}

rf_status rf_checkpoint_text(rf_checkpoint *checkpoint, const char *key, const char **out)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(key);
    RF_REQUIRE(out);
    const rf_note *note = find_note(checkpoint, key, true);
    if (!note)
        return rf_error(RF_ERR_NOT_FOUND, "%s has no text \"%s\"", checkpoint->path, key);
    *out = note->text;
    return RF_OK;
}

rf_status rf_checkpoint_int(rf_checkpoint *checkpoint, const char *key, int64_t *out)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(key);
    RF_REQUIRE(out);
    const rf_note *note = find_note(checkpoint, key, false);
    if (!note)
        return rf_error(RF_ERR_NOT_FOUND, "%s has no number \"%s\"", checkpoint->path, key);
    *out = note->number;
    return RF_OK;
}

const char *rf_checkpoint_name(const rf_checkpoint *checkpoint, size_t index)
{
    bool exists = checkpoint && index < checkpoint->contents.n_tensors;
    return exists ? checkpoint->contents.tensors[index].name : NULL;
}

rf_status rf_checkpoint_find(const rf_checkpoint *checkpoint, const char *name,
                             const rf_stored_tensor **out)
{
    *out = rf_map_get(&checkpoint->by_name, name);
    return *out ? RF_OK
                : rf_error(RF_ERR_NOT_FOUND, "%s has no variable \"%s\"", checkpoint->path, name);
}

rf_status rf_checkpoint_describe(const rf_checkpoint *checkpoint, const char *name, rf_tensor *out)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(name);
    RF_REQUIRE(out);
    const rf_stored_tensor *tensor;
    RF_TRY(rf_checkpoint_find(checkpoint, name, &tensor));
    *out = tensor->whole;
    return RF_OK;
}

static rf_status check_kind(const rf_checkpoint *checkpoint, const rf_stored_tensor *found,
                            bool is_keyed)
{
    if (!found->table.is_keyed == !is_keyed)
        return RF_OK;
    return rf_error(RF_ERR_TYPE, "%s: variable \"%s\" is stored %s", checkpoint->path, found->name,
                    is_keyed ? "without keys, expected a key table"
                             : "as a key table, expected one with a fixed number of rows");
}

rf_status rf_checkpoint_check_fit(const rf_checkpoint *checkpoint, const rf_stored_tensor *wanted)
{
    const rf_stored_tensor *found;
    RF_TRY(rf_checkpoint_find(checkpoint, wanted->name, &found));
    RF_TRY(check_kind(checkpoint, found, wanted->table.is_keyed));
    rf_tensor stored = found->whole, variable = wanted->whole;
    if (wanted->table.is_keyed)
        stored.shape.dims[0] = variable.shape.dims[0] = RF_UNKNOWN;
    /* NumPy makes float64 unless it is told otherwise. */
    bool narrows =
        !checkpoint->sealed && stored.dtype == RF_FLOAT64 && variable.dtype == RF_FLOAT32;
    if (stored.dtype != variable.dtype && !narrows)
        return rf_error(RF_ERR_TYPE, "%s: variable \"%s\" is stored as %s, expected %s",
                        checkpoint->path, wanted->name, rf_dtype_name(stored.dtype),
                        rf_dtype_name(variable.dtype));
    if (!rf_shape_equal(stored.shape, variable.shape))
        return rf_error(RF_ERR_SHAPE, "%s: variable \"%s\" is stored as %s, expected %s",
                        checkpoint->path, wanted->name, rf_shape_text(stored.shape).text,
                        rf_shape_text(variable.shape).text);
    return RF_OK;
}

/* ---- Verifying ---- */

static rf_status shard_path(const rf_checkpoint *checkpoint, size_t shard, rf_path *out)
{
    return rf_path_format(out, "%s/" RF_SHARD_FILE, checkpoint->folder.text, shard);
}

static rf_status verify_shard(rf_checkpoint *checkpoint, size_t shard)
{
    rf_path path;
    RF_TRY(shard_path(checkpoint, shard, &path));
    rf_status status = rf_digest_check(path.text, checkpoint->contents.shards[shard]);
    checkpoint->verified[shard] = status == RF_OK;
    return status;
}

static rf_status verify_segments(rf_checkpoint *checkpoint)
{
    checkpoint->has_verified_segments = false;
    for (size_t i = 0; i < checkpoint->contents.n_segments; i++) {
        rf_path path;
        RF_TRY(rf_path_format(&path, "%s/" RF_SEGMENT_FILE, checkpoint->folder.text, i));
        RF_TRY(rf_digest_check(path.text, checkpoint->contents.segments[i]));
    }
    checkpoint->has_verified_segments = true;
    return RF_OK;
}

rf_status rf_checkpoint_verify(rf_checkpoint *checkpoint)
{
    RF_REQUIRE(checkpoint);
    if (checkpoint->tensorflow)
        return rf_tf_checkpoint_verify(checkpoint->tensorflow);
    if (checkpoint->contents.version && !checkpoint->sealed)
        return unsealed(checkpoint->file_path);
    for (size_t i = 0; i < checkpoint->contents.n_shards; i++)
        RF_TRY(verify_shard(checkpoint, i));
    return verify_segments(checkpoint);
}

/* How many of the slice's rows come before the tensor's `row`. */
static int64_t rows_before(rf_strided_rows slice, int64_t row)
{
    int64_t count = (RF_MAX(row - slice.first, 0) + slice.stride - 1) / slice.stride;
    return RF_MIN(count, slice.count);
}

/* The part of a slice, numbered as in its shard, that lies within the tensor's `rows`. */
static rf_rows overlap(rf_strided_rows slice, rf_rows rows)
{
    int64_t first = rows_before(slice, rows.first);
    return (rf_rows){ first, rows_before(slice, rows.first + rows.count) - first };
}

/* The slice that has exactly these rows, as it does when the layout has not changed; or NULL. */
static const rf_stored_slice *same_slice(const rf_stored_tensor *tensor, rf_strided_rows rows)
{
    for (size_t i = 0; i < tensor->n_slices; i++)
        if (memcmp(&tensor->slices[i].rows, &rows, sizeof rows) == 0)
            return &tensor->slices[i];
    return NULL;
}

rf_status rf_checkpoint_verify_rows(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                    rf_strided_rows rows)
{
    if (tensor->in_segments && !checkpoint->has_verified_segments)
        return verify_segments(checkpoint);
    const rf_stored_slice *same = same_slice(tensor, rows);
    rf_rows span = { rows.first, rf_strided_rows_end(rows) - rows.first };
    for (size_t i = 0; i < tensor->n_slices; i++) {
        const rf_stored_slice *slice = &tensor->slices[i];
        bool is_needed = (!same || slice == same) && overlap(slice->rows, span).count;
        if (is_needed && !checkpoint->verified[slice->shard])
            RF_TRY(verify_shard(checkpoint, (size_t)slice->shard));
    }
    return RF_OK;
}

/* ---- Reading values ---- */

/* Reads `part` of the dataset into every `stride`-th row at `to`. HDF5 could, but slowly. */
static rf_status read_spread(rf_hdf5 *shard, const char *dataset, rf_rows part, int64_t stride,
                             const rf_tensor *like, char *to)
{
    size_t row_bytes = rf_tensor_row_bytes(like);
    int64_t step = RF_MIN(rf_hdf5_rows_per_piece(like), part.count);
    rf_tensor piece = { like->dtype, like->shape, rf_alloc_buffer((size_t)step * row_bytes) };
    rf_status status = piece.data ? RF_OK : RF_ERR_MEMORY;
    for (int64_t done = 0; status == RF_OK && done < part.count; done += step) {
        int64_t count = RF_MIN(step, part.count - done);
        piece.shape = rf_shape_with_rows(like->shape, count);
        status = rf_hdf5_read_rows(shard, dataset, part.first + done, &piece);
        for (int64_t i = 0; status == RF_OK && i < count; i++)
            memcpy(to + (size_t)((done + i) * stride) * row_bytes,
                   (char *)piece.data + (size_t)i * row_bytes, row_bytes);
    }
    free(piece.data);
    return status;
}

static rf_status read_slice(const rf_checkpoint *checkpoint, const char *dataset,
                            const rf_stored_slice *slice, int64_t first, const rf_tensor *rows)
{
    rf_rows part = overlap(slice->rows, (rf_rows){ first, rf_shape_rows(rows->shape) });
    if (!part.count || !rf_tensor_count(rows))
        return RF_OK;
    int64_t stride = slice->rows.stride, row = slice->rows.first + part.first * stride - first;
    rf_tensor run = { rows->dtype, rf_shape_with_rows(rows->shape, part.count),
                      (char *)rows->data + (size_t)row * rf_tensor_row_bytes(rows) };
    rf_path path;
    rf_hdf5 *shard;
    RF_TRY(shard_path(checkpoint, (size_t)slice->shard, &path));
    RF_TRY(rf_hdf5_open(path.text, &shard));
    return rf_hdf5_close(shard, stride == 1
                                    ? rf_hdf5_read_rows(shard, dataset, part.first, &run)
                                    : read_spread(shard, dataset, part, stride, rows, run.data));
}

static void drop_reader(rf_checkpoint *checkpoint)
{
    rf_segment_reader_destroy(checkpoint->reader);
    checkpoint->reader = NULL;
}

static rf_status read_segments(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                               int64_t first, const rf_keyed_rows *out)
{
    RF_TRY(rf_checkpoint_verify_rows(checkpoint, tensor, (rf_strided_rows){ 0 }));
    if (!rf_segment_reader_reaches(checkpoint->reader, tensor, first)) {
        drop_reader(checkpoint);
        RF_TRY(rf_segment_reader_open(checkpoint->folder.text, checkpoint->contents.n_segments,
                                      tensor, &checkpoint->reader));
    }
    rf_status status = rf_segment_reader_read(checkpoint->reader, first, out);
    if (status != RF_OK)
        drop_reader(checkpoint);
    return status;
}

/* A file of the user's own may list uint64 ids, which must get the keys that they get in data. */
static rf_status read_listed_keys(rf_hdf5 *file, const char *dataset, rf_rows rows, int64_t *keys)
{
    char kind;
    size_t size;
    RF_TRY(rf_hdf5_describe_element(file, dataset, &kind, &size));
    RF_TRY(rf_hdf5_read_ids(file, dataset, rows.first,
                            &(rf_tensor){ RF_INT64, RF_SHAPE(rows.count), keys }));
    for (int64_t i = 0; kind == 'u' && i < rows.count; i++)
        keys[i] = rf_unsigned_key((uint64_t)keys[i]);
    return RF_OK;
}

rf_status rf_checkpoint_read_keyed(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                   int64_t first, const rf_keyed_rows *out)
{
    if (tensor->in_segments)
        return read_segments(checkpoint, tensor, first, out);
    rf_path keys;
    int64_t count = out->rows.shape.dims[0];
    if (out->last_seen)
        memset(out->last_seen, 0, (size_t)count * sizeof *out->last_seen);
    RF_TRY(rf_path_format(&keys, RF_KEYS_GROUP "/%s", tensor->name));
    RF_TRY(read_listed_keys(checkpoint->file, keys.text, (rf_rows){ first, count }, out->keys));
    return rf_hdf5_read_rows(checkpoint->file, tensor->dataset, first, &out->rows);
}

rf_status rf_checkpoint_read_rows(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                  int64_t first, const rf_tensor *rows)
{
    size_t index = (size_t)(tensor - checkpoint->contents.tensors);
    if (checkpoint->safetensors)
        return rf_safetensors_read_rows(checkpoint->safetensors, index, first, rows);
    if (checkpoint->tensorflow)
        return rf_tf_checkpoint_read_rows(checkpoint->tensorflow, index, first, rows);
    if (tensor->in_segments)
        return read_segments(checkpoint, tensor, first, &(rf_keyed_rows){ .rows = *rows });
    if (!checkpoint->contents.shards)
        return rf_hdf5_read_rows(checkpoint->file, tensor->dataset, first, rows);
    RF_TRY(rf_checkpoint_verify_rows(checkpoint, tensor,
                                     (rf_strided_rows){ first, rf_shape_rows(rows->shape), 1 }));
    for (size_t i = 0; i < tensor->n_slices; i++)
        RF_TRY(read_slice(checkpoint, tensor->dataset, &tensor->slices[i], first, rows));
    return RF_OK;
}

/* Reads all rows around those at `place`, a piece at a time, and keeps only those. */
static rf_status read_and_pick(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                               rf_strided_rows place, const rf_tensor *rows)
{
    size_t bytes = rf_tensor_row_bytes(rows), distance = (size_t)place.stride * bytes;
    int64_t step = RF_MAX(rf_hdf5_rows_per_piece(rows) / place.stride, 1);
    rf_tensor piece = { rows->dtype, rows->shape, rf_alloc_buffer((size_t)step * distance) };
    rf_status status = piece.data ? RF_OK : RF_ERR_MEMORY;
    for (int64_t done = 0; status == RF_OK && done < place.count; done += step) {
        int64_t count = RF_MIN(step, place.count - done);
        piece.shape = rf_shape_with_rows(rows->shape, (count - 1) * place.stride + 1);
        status =
            rf_checkpoint_read_rows(checkpoint, tensor, place.first + done * place.stride, &piece);
        if (status == RF_OK)
            rf_copy_rows((char *)rows->data + (size_t)done * bytes, bytes, piece.data, distance,
                         (size_t)count, bytes);
    }
    free(piece.data);
    return status;
}

rf_status rf_checkpoint_read_strided(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                     rf_strided_rows place, const rf_tensor *rows)
{
    if (place.stride == 1)
        return rf_checkpoint_read_rows(checkpoint, tensor, place.first, rows);
    const rf_stored_slice *same = same_slice(tensor, place);
    if (!same)
        return read_and_pick(checkpoint, tensor, place, rows);
    RF_TRY(rf_checkpoint_verify_rows(checkpoint, tensor, place));
    const rf_stored_slice by_itself = { same->shard, { 0, place.count, 1 } };
    return read_slice(checkpoint, tensor->dataset, &by_itself, 0, rows);
}

rf_status rf_checkpoint_read(rf_checkpoint *checkpoint, const char *name, void *data, size_t size)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(name);
    if (size)
        RF_REQUIRE(data);
    const rf_stored_tensor *tensor;
    RF_TRY(rf_checkpoint_find(checkpoint, name, &tensor));
    rf_tensor whole = { tensor->whole.dtype, tensor->whole.shape, data };
    if (size != rf_tensor_bytes(&whole))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is %s %s, which is %zu bytes, not %zu", name,
                        rf_dtype_name(whole.dtype), rf_shape_text(whole.shape).text,
                        rf_tensor_bytes(&whole), size);
    return rf_checkpoint_read_rows(checkpoint, tensor, 0, &whole);
}

static rf_status read_keys(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor, int64_t *keys,
                           rf_pool *pool)
{
    rf_keyed_rows piece;
    RF_TRY(rf_keyed_piece(&tensor->whole, pool, &piece));
    int64_t all = tensor->whole.shape.dims[0], most = piece.rows.shape.dims[0];
    for (int64_t first = 0; first < all; first += most) {
        piece.rows.shape.dims[0] = RF_MIN(most, all - first);
        piece.keys = keys + first;
        RF_TRY(rf_checkpoint_read_keyed(checkpoint, tensor, first, &piece));
    }
    return RF_OK;
}

rf_status rf_checkpoint_read_keys(rf_checkpoint *checkpoint, const char *name, int64_t *keys,
                                  size_t count)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(name);
    if (count)
        RF_REQUIRE(keys);
    const rf_stored_tensor *tensor;
    RF_TRY(rf_checkpoint_find(checkpoint, name, &tensor));
    RF_TRY(check_kind(checkpoint, tensor, true));
    if (count != (size_t)tensor->whole.shape.dims[0])
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" has %zu keys, not %zu", name,
                        (size_t)tensor->whole.shape.dims[0], count);
    rf_pool pool = { 0 };
    rf_status status = read_keys(checkpoint, tensor, keys, &pool);
    rf_pool_release(&pool);
    return status;
}
