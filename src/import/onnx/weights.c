#include "import/onnx/weights.h"

#include <ctype.h>
#include <string.h>

#include "base/spelling.h"
#include "import/onnx/tensor.h"
#include "import/onnx/torch_notes.h"

/* torch.export lists there each parameter as: p_fc_bias: PARAMETER target='fc.bias' */
#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define MAX_LISTED_NAME 512

static const char *find_signature(const RfOx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_metadata_props; i++)
        if (strcmp(graph->metadata_props[i]->key, SIGNATURE_KEY) == 0)
            return graph->metadata_props[i]->value;
    return NULL;
}

static bool is_listed(const char *signature, const char *kind, const char *name)
{
    char entry[2 * MAX_LISTED_NAME];
    snprintf(entry, sizeof entry, "%s target='%s'", kind, name);
    return signature && strstr(signature, entry);
}

/* Whether the name ends in `stem` and a number. */
static bool is_numbered(const char *name, const char *stem)
{
    size_t whole = strlen(name), end = whole, length = strlen(stem);
    while (end && isdigit((unsigned char)name[end - 1]))
        end--;
    return end < whole && end >= length && memcmp(name + end - length, stem, length) == 0;
}

/* What exporters call a constant. PyTorch's "onnx::Mul_7" is none, but a rearranged parameter, and
 * "val_head.bias" or "constraint.weight" is the path to a module's own. */
static bool is_made_up(const char *name)
{
    if (is_numbered(name, "_output_") || !name[strspn(name, "0123456789")])
        return true;
    if (strncmp(name, "val_", strlen("val_")) == 0)
        return isdigit((unsigned char)name[strlen("val_")]);
    return strcasestr(name, "const") == name && !strchr(name, '.');
}

static bool holds_floats(const RfOx__Tensor *tensor)
{
    return tensor && rf_dtype_in(rf_onnx_dtype(tensor->data_type), RF_ANY_FLOATS);
}

static bool is_parameter(const rf_onnx_model *model, const char *signature, const char *name,
                         const RfOx__Tensor *tensor)
{
    if (signature)
        return is_listed(signature, "PARAMETER", name);
    return !is_made_up(name) && (tensor->n_dims || model->is_from_pytorch);
}

/* PyTorch stores equal initializers once, such as a new model's biases, and makes the others with
 * an Identity. They are separate parameters all the same. Only the older exporter does that: in a
 * file with a signature, an Identity is a clone() or the like, of one and the same parameter. */
static void separate_copy(rf_onnx_model *model, const RfOx__Node *node)
{
    if (!rf_onnx_node_is(node, "Identity") || node->n_input != 1 || node->n_output != 1 ||
        !model->is_from_pytorch || is_numbered(node->output[0], "_output_"))
        return;
    const rf_onnx_name *from = rf_map_get(&model->names, node->input[0]);
    rf_onnx_name *to = rf_map_get(&model->names, node->output[0]);
    if (from && to && holds_floats(from->stored) && !from->input)
        to->stored = from->stored;
}

/* How a node uses an initializer says more than its name does. */
static void note_use(const RfOx__Node *node, size_t input, const char *signature,
                     rf_onnx_name *name)
{
    const char *op = node->op_type, *text = node->input[input];
    bool is_state = input > 3 && input < 7 && rf_word_in(op, "RNN GRU LSTM");
    if (input > 2 && rf_onnx_node_is(node, "BatchNormalization"))
        name->role = RF_ONNX_STATISTIC;
    else if (input && rf_word_in(op, "Clip Dropout OneHot Pad Range Resize Upsample"))
        name->role = RF_ONNX_CONSTANT;
    else if (input && !is_state && name->role == RF_ONNX_CONSTANT &&
             rf_word_in(op, "Conv ConvTranspose Gemm MatMul PRelu RNN GRU LSTM") &&
             !is_listed(signature, "BUFFER", text) &&
             !is_listed(signature, "CONSTANT_TENSOR", text))
        name->role = RF_ONNX_PARAMETER;
}

bool rf_onnx_is_inner_parameter(const rf_onnx_model *model, const RfOx__Graph *graph,
                                const RfOx__Tensor *stored)
{
    if (!holds_floats(stored))
        return false;
    const char *signature = find_signature(model->graph);
    rf_onnx_name name = { .role = is_parameter(model, signature, stored->name, stored)
                                      ? RF_ONNX_PARAMETER
                                      : RF_ONNX_CONSTANT };
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_input; i++)
            if (strcmp(graph->node[n]->input[i], stored->name) == 0)
                note_use(graph->node[n], i, signature, &name);
    return name.role == RF_ONNX_PARAMETER;
}

static bool is_in_training_mode(const rf_onnx_model *model, const RfOx__Node *node)
{
    if (rf_onnx_node_is(node, "BatchNormalization")) {
        const RfOx__Attribute *mode = rf_onnx_node_attribute(node, "training_mode");
        return (mode ? mode->i != 0 : node->n_output > 1) ||
               rf_onnx_node_was_training_batch_norm(node);
    }
    const rf_onnx_name *mode = rf_onnx_node_is(node, "Dropout") && node->n_input > 2
                                   ? rf_map_get(&model->names, node->input[2])
                                   : NULL;
    const RfOx__Attribute *value =
        mode && mode->node ? rf_onnx_node_attribute(mode->node, "value") : NULL;
    const RfOx__Tensor *flag = value ? value->t : mode ? mode->stored : NULL;
    return flag && (flag->raw_data.len ? flag->raw_data.data[0] != 0
                                       : flag->n_int32_data && flag->int32_data[0]);
}

static rf_status name_variable(rf_onnx_model *model, const char *text, rf_map *taken)
{
    rf_onnx_name *name = rf_map_get(&model->names, text);
    if (!name || name->role == RF_ONNX_CONSTANT || name->variable)
        return RF_OK;
    const char *stem = rf_onnx_as_node_name(&model->pool, text), *own = stem;
    for (size_t n = taken->count; own && strcmp(own, text) != 0 &&
                                  (rf_map_get(taken, own) || rf_map_get(&model->names, own));
         n++)
        own = rf_pool_format(&model->pool, "%s_%zu", stem, n);
    name->variable = own;
    return own ? rf_map_put(taken, own, name) : RF_ERR_MEMORY;
}

/* torch.export's optimizer turns every Constant into an initializer. A file that it has not touched
 * lacks only the parameters that are unused, such as one of two that are tied. */
static bool may_be_optimized(const RfOx__Graph *graph)
{
    for (size_t n = 0; n < graph->n_node; n++)
        if (rf_onnx_node_is(graph->node[n], "Constant"))
            return false;
    return true;
}

rf_status rf_onnx_check_weights(const rf_onnx_model *model)
{
    static const char mark[] = "PARAMETER target='",
                      remedy[] = "or set model.training.updates to [], to train the file as it is";
    const char *at = may_be_optimized(model->graph) ? find_signature(model->graph) : NULL;
    while (at && (at = strstr(at, mark))) {
        char name[MAX_LISTED_NAME];
        at += strlen(mark);
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at, "'"), at);
        if (!rf_map_get(&model->names, name))
            return rf_error(
                RF_ERR_UNSUPPORTED,
                "PyTorch's optimizer has folded the parameter \"%s\" away, so the model would not "
                "train as in PyTorch; export it with optimize=False, %s",
                name, remedy);
    }
    const char *signature = find_signature(model->graph);
    for (size_t i = 0; i < model->graph->n_initializer; i++) {
        const RfOx__Tensor *stored = model->graph->initializer[i];
        const rf_onnx_name *name = rf_map_get(&model->names, stored->name);
        if (name->role == RF_ONNX_STATISTIC && is_listed(signature, "PARAMETER", stored->name))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "PyTorch's optimizer has merged the parameter \"%s\" with an equal "
                            "running statistic; export the model with optimize=False",
                            stored->name);
        if (holds_floats(stored) && name->role != RF_ONNX_STATISTIC &&
            is_listed(signature, "BUFFER_MUTATION", stored->name))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "PyTorch changes the buffer \"%s\" in each step, but the file does not "
                            "say how; take that part out of the module, %s",
                            stored->name, remedy);
    }
    for (size_t i = 0; model->is_from_pytorch && i < model->graph->n_initializer; i++) {
        const char *name = model->graph->initializer[i]->name;
        if (strncmp(name, "onnx::Conv_", strlen("onnx::Conv_")) == 0)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "PyTorch has folded a batch norm into \"%s\", so the model would not "
                            "train as in PyTorch; export it with training=TrainingMode.TRAINING "
                            "and do_constant_folding=False, %s",
                            name, remedy);
    }
    return rf_torch_check_notes(model, remedy);
}

static size_t count_training(const rf_onnx_model *model, const char *op)
{
    size_t count = 0;
    for (size_t n = 0; n < model->graph->n_node; n++) {
        const RfOx__Node *node = model->graph->node[n];
        bool has_no_mode = rf_onnx_node_is(node, "Dropout") && node->n_input < 3;
        count += rf_onnx_node_is(node, op) &&
                 (!model->is_in_training_mode || is_in_training_mode(model, node) ||
                  (has_no_mode && model->is_from_pytorch));
    }
    return count;
}

const char *rf_onnx_describe_training(const rf_onnx_model *model, rf_pool *pool)
{
    size_t norms = count_training(model, "BatchNormalization");
    size_t dropouts = count_training(model, "Dropout");
    const char *unseen =
        !model->is_from_pytorch ? "frozen weights or stopped gradients"
        : find_signature(model->graph)
            ? "requires_grad=False or a custom gradient"
            : "requires_grad=False, no_grad(), detach(), padding_idx or a custom gradient";
    return rf_pool_format(
        pool,
        "the ONNX model trains with %zu batch norm%s and %zu dropout%s, and every weight that "
        "model.frozen does not list; the file cannot show %s%s",
        norms, norms == 1 ? "" : "s", dropouts, dropouts == 1 ? "" : "s", unseen,
        model->is_in_training_mode ? "" : ", nor any dropout that evaluation mode has left out");
}

rf_status rf_onnx_find_weights(rf_onnx_model *model)
{
    const RfOx__Graph *graph = model->graph;
    const char *signature = find_signature(graph);
    for (size_t n = 0; n < graph->n_node; n++) {
        if (!signature)
            separate_copy(model, graph->node[n]);
        model->is_in_training_mode |= is_in_training_mode(model, graph->node[n]);
    }
    for (size_t i = 0; i < model->names.capacity; i++) {
        const rf_map_entry *entry = &model->names.slots[i];
        rf_onnx_name *name = entry->key ? entry->value : NULL;
        if (name && holds_floats(name->stored) &&
            is_parameter(model, signature, entry->key, name->stored))
            name->role = RF_ONNX_PARAMETER;
    }
    for (size_t n = 0; n < graph->n_node; n++) {
        for (size_t i = 0; i < graph->node[n]->n_input; i++) {
            rf_onnx_name *name = rf_map_get(&model->names, graph->node[n]->input[i]);
            if (name && holds_floats(name->stored))
                note_use(graph->node[n], i, signature, name);
        }
    }
    rf_map taken = { 0 };
    rf_status status = RF_OK;
    for (size_t i = 0; i < graph->n_initializer && status == RF_OK; i++)
        status = name_variable(model, graph->initializer[i]->name, &taken);
    for (size_t n = 0; n < graph->n_node && status == RF_OK; n++)
        if (graph->node[n]->n_output)
            status = name_variable(model, graph->node[n]->output[0], &taken);
    rf_map_release(&taken, NULL);
    return status;
}
