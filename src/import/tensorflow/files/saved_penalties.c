#include "import/tensorflow/files/saved_penalties.h"

#include <string.h>

#include "base/spelling.h"
#include "import/model_folder.h"

#define METADATA "keras_metadata.pb"
#define MAX_METADATA_BYTES ((size_t)256 << 20)

bool rf_file_node_is_total(const rf_file_node *node)
{
    const RfPb__AttrValue *type = rf_file_node_attr(node, "T");
    const RfPb__AttrValue *shapes = rf_file_node_attr(node, "_output_shapes");
    return rf_word_in(node->op, "Sum Mean L2Loss") && type &&
           type->value_case == RF_PB__ATTR_VALUE__VALUE_TYPE &&
           (type->type == RF_FLOAT32 || type->type == RF_FLOAT64 || type->type == RF_FLOAT16 ||
            type->type == RF_BFLOAT16) &&
           shapes && shapes->value_case == RF_PB__ATTR_VALUE__VALUE_LIST &&
           shapes->list->n_shape == 1 && !shapes->list->shape[0]->n_dim &&
           !shapes->list->shape[0]->unknown_rank;
}

/* Layers' configs are JSON, in which a key that is set reads "kernel_constraint": {...}. */
static void scan_configs(const char *text, size_t size, rf_saved_model *model)
{
    static const char regularizer[] = "_regularizer\": {", constraint[] = "_constraint\": {";
    model->has_configs |= size > 0;
    if (memmem(text, size, regularizer, strlen(regularizer)))
        model->penalty = "a layer has a regularizer";
    if (memmem(text, size, constraint, strlen(constraint)))
        model->constraint = "a layer has a constraint";
}

static rf_status scan_metadata(const char *folder, rf_saved_model *model)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/" METADATA, folder));
    if (!rf_path_exists(path.text))
        return RF_OK;
    char *bytes;
    size_t size;
    RF_TRY(rf_model_folder_find(folder, METADATA, &path));
    RF_TRY(rf_file_read(path.text, MAX_METADATA_BYTES, &bytes, &size));
    scan_configs(bytes, size, model);
    free(bytes);
    return RF_OK;
}

rf_status rf_saved_penalties_find(const RfPb__SavedObjects *objects, const char *folder,
                                  rf_saved_model *model)
{
    bool has_keras_3 = false, lists_trained = false;
    for (size_t id = 0; id < objects->n_nodes; id++) {
        const RfPb__SavedObject *object = objects->nodes[id];
        if (object->user_object && object->user_object->metadata) /* before TensorFlow 2.5 */
            scan_configs(object->user_object->metadata, strlen(object->user_object->metadata),
                         model);
        for (size_t i = 0; i < object->n_children; i++) {
            const RfPb__ObjectChild *list = object->children[i];
            const char *name = list->local_name ? list->local_name : "";
            has_keras_3 |= strcmp(name, "_losses_override") == 0;
            lists_trained |= strcmp(name, "trainable_variables") == 0;
            if (strcmp(name, "regularization_losses") == 0 &&
                (size_t)list->node_id < objects->n_nodes &&
                objects->nodes[list->node_id]->n_children)
                model->penalty = "a weight has a regularizer";
        }
    }
    model->hides_frozen = has_keras_3 && !lists_trained;
    return folder ? scan_metadata(folder, model) : RF_OK;
}
