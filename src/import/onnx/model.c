#include "import/onnx/model.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/tensor.h"
#include "import/onnx/weights.h"

/* A model starts with field 1, the version of the format. A SavedModel has 1 in that place. */
bool rf_onnx_recognize(const char *path, const void *head, size_t size)
{
    const char *ending = path ? strrchr(path, '.') : NULL;
    const uint8_t *bytes = head;
    return (ending && strcasecmp(ending, ".onnx") == 0) ||
           (size > 2 && bytes[0] == 0x08 && bytes[1] > 2 && bytes[1] < 0x80);
}

/* ---- Parsing ---- */

static rf_status check_graph(const RfOx__Graph *graph)
{
    if (!graph)
        return rf_error(RF_ERR_FORMAT, "it is truncated, or is no ONNX model");
    if (graph->n_node > RF_ONNX_MAX_NODES)
        return rf_error(RF_ERR_FORMAT, "it has %zu nodes; the limit is %d", graph->n_node,
                        RF_ONNX_MAX_NODES);
    for (size_t i = 0; i < graph->n_node; i++)
        if (graph->node[i]->n_attribute > RF_ONNX_MAX_ATTRIBUTES)
            return rf_error(RF_ERR_FORMAT, "node \"%s\" has %zu attributes; the limit is %d",
                            rf_onnx_node_name(graph->node[i]), graph->node[i]->n_attribute,
                            RF_ONNX_MAX_ATTRIBUTES);
    return RF_OK;
}

rf_status rf_onnx_model_subgraph(rf_onnx_model *model, const RfOx__Attribute *attribute,
                                 const RfOx__Graph **out)
{
    if (!attribute || !attribute->has_g)
        return rf_error(RF_ERR_FORMAT, "a graph is missing");
    RF_TRY(rf_message_pool_unpack(&model->memory, &rf_ox__graph__descriptor, attribute->g.data,
                                  attribute->g.len, out));
    return check_graph(*out);
}

static rf_status read_opset(rf_onnx_model *model)
{
    for (size_t i = 0; i < model->message->n_opset_import; i++)
        if (rf_onnx_is_own_domain(model->message->opset_import[i]->domain))
            model->opset = model->message->opset_import[i]->version;
    if (!model->message->n_opset_import)
        return rf_error(RF_ERR_FORMAT, "it names no opset, so it may be truncated");
    if (model->opset > RF_ONNX_NEWEST_OPSET)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "it uses opset %" PRId64 ", and the newest that rankflow knows is %d",
                        model->opset, RF_ONNX_NEWEST_OPSET);
    return RF_OK;
}

/* ---- Names ---- */

static rf_onnx_name *record(rf_onnx_model *model, const char *name)
{
    return rf_map_record(&model->names, &model->pool, name, sizeof(rf_onnx_name));
}

static rf_status given_twice(const char *name)
{
    return rf_error(RF_ERR_FORMAT, "two tensors are named \"%s\"", name);
}

static rf_status link_node(rf_onnx_model *model, const RfOx__Node *node)
{
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i] && !rf_map_get(&model->names, node->input[i]))
            return rf_error(RF_ERR_FORMAT,
                            "node \"%s\" takes \"%s\", which is no input, dense initializer or "
                            "output of an earlier node",
                            rf_onnx_node_name(node), node->input[i]);
    for (size_t i = 0; i < node->n_output; i++) {
        if (!*node->output[i])
            continue;
        if (rf_map_get(&model->names, node->output[i]))
            return given_twice(node->output[i]);
        rf_onnx_name *name = record(model, node->output[i]);
        if (!name)
            return RF_ERR_MEMORY;
        name->node = node;
    }
    return RF_OK;
}

static rf_status link_names(rf_onnx_model *model)
{
    const RfOx__Graph *graph = model->graph;
    for (size_t i = 0; i < graph->n_input; i++) {
        rf_onnx_name *name = record(model, graph->input[i]->name);
        if (!name || name->input)
            return name ? given_twice(graph->input[i]->name) : RF_ERR_MEMORY;
        name->input = graph->input[i];
    }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        rf_onnx_name *name = record(model, graph->initializer[i]->name);
        if (!name || name->stored)
            return name ? given_twice(graph->initializer[i]->name) : RF_ERR_MEMORY;
        name->stored = graph->initializer[i];
    }
    for (size_t i = 0; i < graph->n_node; i++)
        RF_TRY(link_node(model, graph->node[i]));
    return RF_OK;
}

/* ---- External data ---- */

static bool has_data_in(rf_onnx_model *model, const RfOx__Graph *graph, const char *path, int depth)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (rf_onnx_is_stored_in(model, graph->initializer[i], path))
            return true;
    for (size_t n = 0; n < graph->n_node; n++) {
        for (size_t i = 0; i < graph->node[n]->n_attribute; i++) {
            const RfOx__Attribute *a = graph->node[n]->attribute[i];
            const RfOx__Graph *inner;
            if (rf_onnx_is_stored_in(model, a->t, path) ||
                (a->has_g && depth < RF_ONNX_MAX_DEPTH &&
                 rf_onnx_model_subgraph(model, a, &inner) == RF_OK &&
                 has_data_in(model, inner, path, depth + 1)))
                return true;
        }
    }
    return false;
}

bool rf_onnx_has_data_in(rf_onnx_model *model, const char *path)
{
    return rf_path_exists(path) && has_data_in(model, model->graph, path, 0);
}

/* ---- The whole ---- */

static rf_status parse(rf_onnx_model *model, const char *path, const void *bytes, size_t size)
{
    if (!size || size > RF_ONNX_MAX_BYTES)
        return rf_error(RF_ERR_FORMAT, size ? "an ONNX file holds under 2 GiB" : "it is empty");
    if (path)
        RF_TRY(rf_path_parent(path, &model->folder));
    model->memory = rf_message_pool_for(size);
    RF_TRY(rf_message_pool_unpack(&model->memory, &rf_ox__model__descriptor, bytes, size,
                                  &model->message));
    model->graph = model->message->graph;
    RF_TRY(check_graph(model->graph));
    model->is_from_pytorch = strcmp(model->message->producer_name, "pytorch") == 0;
    RF_TRY(read_opset(model));
    RF_TRY(link_names(model));
    return rf_onnx_find_weights(model);
}

rf_status rf_onnx_model_parse(const char *path, const void *bytes, size_t size, rf_onnx_model **out)
{
    rf_onnx_model *model = rf_alloc(1, sizeof *model);
    rf_status status = model ? parse(model, path, bytes, size) : RF_ERR_MEMORY;
    if (status == RF_OK)
        *out = model;
    else
        rf_onnx_model_destroy(model);
    return status;
}

void rf_onnx_model_destroy(rf_onnx_model *model)
{
    if (!model)
        return;
    rf_map_release(&model->names, NULL);
    rf_pool_release(&model->memory.pool);
    rf_pool_release(&model->pool);
    free(model);
}
