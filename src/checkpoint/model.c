/* Model files, and finding what a MODEL stands for. */
#include "checkpoint/model.h"

#include <unistd.h>

#include "checkpoint/checkpoint.h"

static rf_status copy_tensor(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                             rf_hdf5 *model)
{
    const rf_tensor *whole = &tensor->whole;
    RF_TRY(rf_hdf5_declare(model, tensor->dataset, whole));
    int64_t rows = rf_shape_rows(whole->shape), step = RF_MIN(rf_hdf5_rows_per_piece(whole), rows);
    rf_tensor piece = { whole->dtype, whole->shape,
                        rf_alloc_buffer((size_t)step * rf_tensor_row_bytes(whole)) };
    rf_status status = piece.data ? RF_OK : RF_ERR_MEMORY;
    for (int64_t first = 0; status == RF_OK && first < rows; first += step) {
        piece.shape = rf_shape_with_rows(whole->shape, RF_MIN(step, rows - first));
        status = rf_checkpoint_read_rows(checkpoint, tensor, first, &piece);
        if (status == RF_OK)
            status = rf_hdf5_write_rows(model, tensor->dataset, first, &piece);
    }
    free(piece.data);
    return status;
}

static rf_status copy_key_table(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                rf_hdf5 *model, rf_pool *pool)
{
    rf_path name;
    rf_keyed_rows piece;
    RF_TRY(rf_path_format(&name, RF_KEYS_GROUP "/%s", tensor->name));
    RF_TRY(rf_keyed_piece(&tensor->whole, pool, &piece));
    int64_t all = tensor->whole.shape.dims[0], most = piece.rows.shape.dims[0];
    rf_tensor keys = { RF_INT64, RF_SHAPE(all), piece.keys };
    RF_TRY(rf_hdf5_declare(model, tensor->dataset, &tensor->whole));
    RF_TRY(rf_hdf5_declare(model, name.text, &keys));
    for (int64_t first = 0; first < all; first += most) {
        keys.shape.dims[0] = piece.rows.shape.dims[0] = RF_MIN(most, all - first);
        RF_TRY(rf_checkpoint_read_keyed(checkpoint, tensor, first, &piece));
        RF_TRY(rf_hdf5_write_rows(model, tensor->dataset, first, &piece.rows));
        RF_TRY(rf_hdf5_write_rows(model, name.text, first, &keys));
    }
    return RF_OK;
}

static rf_status fill_model(rf_checkpoint *checkpoint, rf_hdf5 *model)
{
    const rf_contents *contents = &checkpoint->contents;
    rf_pool pool = { 0 };
    rf_tensor graph = { RF_UINT8, RF_SHAPE(0), NULL };
    rf_status status =
        checkpoint->file ? rf_contents_read_graph(checkpoint->file, &pool, &graph) : RF_OK;
    if (status == RF_OK)
        status = rf_contents_write_head(model, contents, &graph);
    rf_pool_release(&pool);
    for (size_t i = 0; status == RF_OK && i < contents->n_tensors; i++) {
        const rf_stored_tensor *tensor = &contents->tensors[i];
        if (!tensor->is_optimizer_state)
            status = tensor->table.is_keyed ? copy_key_table(checkpoint, tensor, model, &pool)
                                            : copy_tensor(checkpoint, tensor, model);
        rf_pool_release(&pool);
    }
    return status;
}

static rf_status write_model(rf_checkpoint *checkpoint, const char *draft)
{
    rf_hdf5 *model;
    RF_TRY(rf_hdf5_create(draft, &model));
    RF_TRY(rf_hdf5_close(model, fill_model(checkpoint, model)));
    return rf_seal_append(draft);
}

rf_status rf_checkpoint_write_model(rf_checkpoint *checkpoint, const char *path)
{
    RF_REQUIRE(checkpoint);
    RF_REQUIRE(path);
    rf_file_draft draft;
    RF_TRY(rf_file_draft_begin(path, RF_REPLACE_LINKS, &draft));
    return rf_file_draft_finish(&draft, write_model(checkpoint, draft.path.text));
}

rf_status rf_model_write(const char *prefix, int64_t step, const char *path)
{
    rf_path folder;
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_folders_path(prefix, step, &folder));
    RF_TRY(rf_checkpoint_open(folder.text, &checkpoint));
    rf_status status = rf_checkpoint_write_model(checkpoint, path);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

int64_t rf_model_step(const char *path)
{
    rf_checkpoint *checkpoint = NULL;
    int64_t step =
        rf_checkpoint_open(path, &checkpoint) == RF_OK ? rf_checkpoint_step(checkpoint) : -1;
    rf_checkpoint_destroy(checkpoint);
    return step;
}

static rf_status take(const char *path, rf_found *out)
{
    rf_pin_release(&out->pin);
    RF_TRY(rf_path_format(&out->path, "%s", path));
    out->pin = rf_pin_take(path);
    return RF_OK;
}

/* A run's model is ahead of its checkpoints if the newest of those were cleaned away. */
static rf_status find_in_run(const char *run, rf_checkpoint_trial *trial, rf_found *out)
{
    rf_path prefix, final;
    RF_TRY(rf_path_format(&prefix, "%s/" RF_RUN_CHECKPOINT_PREFIX, run));
    RF_TRY(rf_path_format(&final, "%s/" RF_RUN_MODEL_FILE, run));
    rf_status status = rf_find_intact(prefix.text, trial, NULL, out);
    if (status == RF_OK && !out->skipped[0] && rf_path_exists(final.text)) {
        int64_t step = rf_model_step(out->path.text);
        return step >= 0 && rf_model_step(final.text) > step ? take(final.text, out) : RF_OK;
    }
    if (status != RF_ERR_NOT_FOUND)
        return status;
    if (rf_path_exists(final.text))
        return take(final.text, out);
    return rf_error(
        RF_ERR_NOT_FOUND,
        "%s is neither a checkpoint nor a run folder with one: it has no %s, %s-N or %s", run,
        RF_INDEX_FILE, RF_RUN_CHECKPOINT_PREFIX, RF_RUN_MODEL_FILE);
}

static rf_status find(const char *model, rf_checkpoint_trial *trial, rf_found *out)
{
    *out = (rf_found){ 0 };
    if (rf_tf_checkpoint_recognize(model))
        return take(model, out);
    if (access(model, F_OK) != 0)
        return rf_error_errno(RF_ERR_NOT_FOUND, "cannot find %s", model);
    bool is_checkpoint = false;
    RF_TRY(rf_folder_is_checkpoint(model, &is_checkpoint));
    return is_checkpoint || !rf_path_is_folder(model) ? take(model, out)
                                                      : find_in_run(model, trial, out);
}

rf_status rf_model_choose(const char *model, rf_found *out)
{
    return find(model, NULL, out);
}

static rf_status take_any(const char *path, void *context)
{
    (void)path, (void)context;
    return RF_OK;
}

rf_status rf_model_resolve(const char *model, rf_found *out)
{
    return find(model, take_any, out);
}
