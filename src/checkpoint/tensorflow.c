#include "checkpoint/tensorflow.h"

#include "import/tensorflow/files/bundle.h"
#include "import/tensorflow/files/saved_model.h"

struct rf_tf_checkpoint {
    rf_bundle *bundle;
    const rf_bundle_tensor **listed;
};

bool rf_tf_checkpoint_recognize(const char *path)
{
    return rf_path_is_folder(path) ? rf_saved_model_find(path, &(rf_path){ "" })
                                   : rf_bundle_recognize(path);
}

static rf_status list_tensors(rf_tf_checkpoint *checkpoint, rf_pool *pool, rf_contents *out)
{
    size_t count = 0;
    while (rf_bundle_at(checkpoint->bundle, count))
        count++;
    rf_stored_tensor *tensors = rf_pool_alloc(pool, count, sizeof *tensors);
    checkpoint->listed = rf_pool_alloc(pool, count, sizeof(rf_bundle_tensor *));
    if (!tensors || !checkpoint->listed)
        return RF_ERR_MEMORY;
    *out = (rf_contents){ .tensors = tensors };
    for (size_t i = 0; i < count; i++) {
        const rf_bundle_tensor *from = rf_bundle_at(checkpoint->bundle, i);
        if (!from->is_supported || !from->name)
            continue;
        const char *dataset = rf_pool_format(pool, RF_VARIABLES_GROUP "/%s", from->name);
        if (!dataset)
            return RF_ERR_MEMORY;
        checkpoint->listed[out->n_tensors] = from;
        tensors[out->n_tensors++] = (rf_stored_tensor){ from->name, dataset, .whole = from->whole };
    }
    return RF_OK;
}

rf_status rf_tf_checkpoint_open(const char *path, rf_pool *pool, rf_tf_checkpoint **out,
                                rf_contents *contents)
{
    rf_tf_checkpoint *checkpoint = *out = rf_pool_alloc(pool, 1, sizeof *checkpoint);
    if (!checkpoint)
        return RF_ERR_MEMORY;
    rf_path prefix;
    RF_TRY(rf_path_format(&prefix, "%s%s", path,
                          rf_path_is_folder(path) ? "/" RF_SAVED_MODEL_VARIABLES : ""));
    RF_TRY(rf_bundle_open(prefix.text, &checkpoint->bundle));
    return list_tensors(checkpoint, pool, contents);
}

void rf_tf_checkpoint_close(rf_tf_checkpoint *checkpoint)
{
    if (checkpoint)
        rf_bundle_destroy(checkpoint->bundle);
}

rf_status rf_tf_checkpoint_read_rows(rf_tf_checkpoint *checkpoint, size_t index, int64_t first,
                                     const rf_tensor *rows)
{
    const rf_bundle_tensor *tensor = checkpoint->listed[index];
    if (rows->dtype != tensor->whole.dtype)
        return rf_error(RF_ERR_TYPE, "variable \"%s\" is stored as %s, expected %s", tensor->name,
                        rf_dtype_name(tensor->whole.dtype), rf_dtype_name(rows->dtype));
    return rf_bundle_read_rows(checkpoint->bundle, tensor, first, rows);
}

rf_status rf_tf_checkpoint_verify(rf_tf_checkpoint *checkpoint)
{
    return rf_bundle_verify(checkpoint->bundle);
}
