#include "import/tensorflow/files/file.h"

#include <string.h>

#include "import/onnx/import.h"

static void destroy_body(void *body)
{
    rf_graph_file_destroy(body);
}

void rf_graph_file_destroy(rf_graph_file *file)
{
    if (!file)
        return;
    rf_map_release(&file->bodies, destroy_body);
    rf_onnx_model_destroy(file->onnx);
    rf_map_release(&file->functions, NULL);
    rf_map_release(&file->aliases, NULL);
    rf_map_release(&file->by_name, NULL);
    rf_pool_release(&file->memory.pool);
    rf_pool_release(&file->pool);
    free(file);
}

/* ---- Collections ---- */

bool rf_graph_file_has_collections(const rf_graph_file *file)
{
    if (file->onnx)
        return true;
    return file->meta && file->meta->n_collection_def;
}

static rf_status name_variables(rf_graph_file *file, const RfPb__BytesList *list,
                                const char *const **out)
{
    const char **names = rf_pool_alloc(&file->pool, list->n_value, sizeof *names);
    if (!names)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < list->n_value; i++) {
        const RfPb__VariableDef *variable;
        rf_status status =
            rf_message_pool_unpack(&file->memory, &rf_pb__variable_def__descriptor,
                                   list->value[i].data, list->value[i].len, &variable);
        if (status == RF_ERR_MEMORY)
            return status;
        if (status != RF_OK || !variable->variable_name)
            return rf_error(RF_ERR_FORMAT, "entry %zu is not a variable", i);
        names[i] = variable->variable_name;
    }
    *out = names;
    return RF_OK;
}

rf_status rf_graph_file_collection(rf_graph_file *file, const char *key, const char *const **names,
                                   size_t *count)
{
    const RfPb__Collection *found = NULL;
    for (size_t i = 0; file->meta && i < file->meta->n_collection_def; i++) {
        const RfPb__CollectionEntry *entry = file->meta->collection_def[i];
        if (entry->key && strcmp(entry->key, key) == 0)
            found = entry->value;
    }
    *names = NULL;
    *count = 0;
    if (file->onnx && strcmp(key, "update_ops") == 0) {
        static const char *const updates = RF_ONNX_UPDATES;
        *names = &updates;
        *count = 1;
    } else if (found && found->node_list) {
        *names = (const char *const *)found->node_list->value;
        *count = found->node_list->n_value;
    } else if (found && found->bytes_list) {
        rf_status status = name_variables(file, found->bytes_list, names);
        if (status != RF_OK)
            return rf_error_wrap(status, "the collection %s", key);
        *count = found->bytes_list->n_value;
    }
    return RF_OK;
}
