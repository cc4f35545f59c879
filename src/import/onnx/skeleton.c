#include "import/onnx/skeleton.h"

#include <string.h>

#include "import/onnx/tensor.h"
#include "ops/basic.h"

static void set_data(RfOx__Tensor *tensor, void *data, size_t bytes)
{
    tensor->n_float_data = tensor->n_double_data = tensor->n_int32_data = tensor->n_int64_data = 0;
    tensor->n_external_data = 0;
    tensor->has_data_location = false;
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){ bytes, data };
}

static rf_status pack(const rf_onnx_model *model, void **bytes, size_t *size)
{
    *size = rf_ox__model__get_packed_size(model->message);
    if (*size > RF_ONNX_MAX_BYTES)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "the model takes %s, but one ONNX file holds under 2 GiB",
                        rf_bytes_text(*size).text);
    *bytes = rf_alloc_buffer(*size);
    if (!*bytes)
        return RF_ERR_MEMORY;
    rf_ox__model__pack(model->message, *bytes);
    return RF_OK;
}

/* ---- Taking the weights out ---- */

static rf_status bring_inside(rf_onnx_model *model, RfOx__Tensor *tensor)
{
    rf_tensor value;
    if (!tensor || !tensor->n_external_data)
        return RF_OK;
    RF_TRY(rf_onnx_read_tensor(model, tensor, &model->pool, &value));
    set_data(tensor, value.data, rf_tensor_bytes(&value));
    return RF_OK;
}

static rf_status bring_attribute_inside(rf_onnx_model *model, RfOx__Attribute *attribute, int depth)
{
    RF_TRY(bring_inside(model, attribute->t));
    if (!attribute->has_g)
        return RF_OK;
    if (depth == RF_ONNX_MAX_DEPTH)
        return rf_error(RF_ERR_UNSUPPORTED, "graphs nest over %d deep", RF_ONNX_MAX_DEPTH);
    const RfOx__Graph *graph;
    RF_TRY(rf_onnx_model_subgraph(model, attribute, &graph));
    for (size_t i = 0; i < graph->n_initializer; i++)
        RF_TRY(bring_inside(model, graph->initializer[i]));
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_attribute; i++)
            RF_TRY(bring_attribute_inside(model, graph->node[n]->attribute[i], depth + 1));
    uint8_t *bytes = rf_pool_alloc(&model->pool, rf_ox__graph__get_packed_size(graph), 1);
    if (!bytes)
        return RF_ERR_MEMORY;
    attribute->g = (ProtobufCBinaryData){ rf_ox__graph__pack(graph, bytes), bytes };
    return RF_OK;
}

static const char *variable_of(const rf_onnx_model *model, const rf_graph *g, const char *text)
{
    const rf_onnx_name *name = rf_map_get(&model->names, text);
    const rf_node *node = name && name->variable ? rf_map_get(&g->by_name, name->variable) : NULL;
    return node && rf_node_is(node, RF_OP_VARIABLE) ? name->variable : NULL;
}

/* In place of its data, a variable's initializer has one property, whose value is the variable. */
static rf_status add_initializer(rf_onnx_model *model, const rf_graph *g, char *name,
                                 const RfOx__Tensor *stored)
{
    RfOx__Tensor *tensor = rf_pool_copy(&model->pool, stored, 1, sizeof *tensor);
    RfOx__Property *note = rf_pool_alloc(&model->pool, 1, sizeof *note);
    RfOx__Property **notes = rf_pool_copy(&model->pool, &note, 1, sizeof(RfOx__Property *));
    if (!tensor || !note || !notes)
        return RF_ERR_MEMORY;
    model->graph->initializer[model->graph->n_initializer++] = tensor;
    tensor->name = name;
    if (!variable_of(model, g, name))
        return bring_inside(model, tensor);
    set_data(tensor, NULL, 0);
    rf_ox__property__init(note);
    note->value = (char *)variable_of(model, g, name);
    tensor->external_data = notes;
    tensor->n_external_data = 1;
    return RF_OK;
}

static void leave_training_mode(RfOx__Node *node)
{
    RfOx__Attribute *mode = rf_onnx_node_attribute(node, "training_mode");
    if (rf_onnx_node_is(node, "Dropout"))
        node->n_input = RF_MIN(node->n_input, 2);
    if (!rf_onnx_node_is(node, "BatchNormalization"))
        return;
    node->n_output = RF_MIN(node->n_output, 1);
    if (mode)
        mode->i = 0;
}

/* An Identity that stood for a second initializer of the same value becomes one. */
static rf_status strip(rf_onnx_model *model, const rf_graph *g)
{
    RfOx__Graph *graph = model->graph;
    const RfOx__Graph old = *graph;
    graph->initializer =
        rf_pool_alloc(&model->pool, old.n_initializer + old.n_node, sizeof(RfOx__Tensor *));
    if (!graph->initializer)
        return RF_ERR_MEMORY;
    graph->n_initializer = graph->n_node = 0;
    for (size_t i = 0; i < old.n_initializer; i++)
        RF_TRY(add_initializer(model, g, old.initializer[i]->name, old.initializer[i]));
    for (size_t n = 0; n < old.n_node; n++) {
        RfOx__Node *node = old.node[n];
        const rf_onnx_name *made =
            node->n_output ? rf_map_get(&model->names, node->output[0]) : NULL;
        if (made && made->node == node && made->stored) {
            RF_TRY(add_initializer(model, g, node->output[0], made->stored));
            continue;
        }
        for (size_t i = 0; i < node->n_attribute; i++)
            RF_TRY(bring_attribute_inside(model, node->attribute[i], 0));
        leave_training_mode(node);
        graph->node[graph->n_node++] = node;
    }
    return RF_OK;
}

rf_status rf_onnx_add_skeleton(rf_onnx_model *model, rf_graph *g)
{
    void *bytes = NULL;
    size_t size = 0;
    RF_TRY(strip(model, g));
    RF_TRY(pack(model, &bytes, &size));
    const rf_tensor value = { RF_UINT8, RF_SHAPE((int64_t)size), bytes };
    rf_graph_add(g, &rf_op_const, RF_ONNX_SKELETON, NULL, 0,
                 RF_ATTRS(RF_ATTR_TENSOR("value", value), RF_ATTR_TYPE("dtype", RF_UINT8)));
    free(bytes);
    return rf_graph_status(g);
}

/* ---- Putting them back ---- */

rf_status rf_onnx_fill_skeleton(rf_onnx_model *model, rf_weight_reader *read, void *context,
                                void **bytes, size_t *size)
{
    for (size_t i = 0; i < model->graph->n_initializer; i++) {
        RfOx__Tensor *tensor = model->graph->initializer[i];
        rf_tensor value;
        if (!tensor->n_external_data)
            continue;
        RF_TRY(rf_onnx_describe_tensor(tensor, &value));
        value.data = rf_pool_alloc(&model->pool, rf_tensor_bytes(&value), 1);
        RF_TRY(value.data ? read(context, tensor->external_data[0]->value, &value) : RF_ERR_MEMORY);
        set_data(tensor, value.data, rf_tensor_bytes(&value));
    }
    return pack(model, bytes, size);
}
