#include "import/tensorflow/files/def_list.h"

char *rf_def_list_take_name(rf_def_list *list, const char *scope, const char *name)
{
    const char *slash = scope[0] ? "/" : "";
    char *text = rf_message_pool_format(&list->file->root->memory, "%s%s%s", scope, slash, name);
    for (size_t n = list->names.count; text && rf_map_get(&list->names, text); n++)
        text =
            rf_message_pool_format(&list->file->root->memory, "%s%s%s_%zu", scope, slash, name, n);
    return text && rf_map_put(&list->names, text, text) == RF_OK ? text : NULL;
}

RfPb__NodeDef *rf_def_list_new(rf_def_list *list, char *name, const char *op, size_t inputs,
                               size_t attrs)
{
    RfPb__NodeDef *node =
        name ? rf_message_pool_alloc(&list->file->root->memory, 1, sizeof *node) : NULL;
    if (!node)
        return NULL;
    rf_pb__node_def__init(node);
    node->name = name;
    node->op = (char *)op;
    node->input = rf_message_pool_alloc(&list->file->root->memory, inputs, sizeof *node->input);
    node->attr = rf_message_pool_alloc(&list->file->root->memory, attrs, sizeof(RfPb__AttrEntry *));
    return node->input && node->attr ? node : NULL;
}

rf_status rf_node_def_add_input(RfPb__NodeDef *node, char *input)
{
    node->input[node->n_input++] = input;
    return input ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_def_list_add_attr(rf_def_list *list, RfPb__NodeDef *node, const char *key,
                               RfPb__AttrValue value)
{
    RfPb__AttrEntry *entry = rf_message_pool_alloc(&list->file->root->memory, 1, sizeof *entry);
    RfPb__AttrValue *copy = rf_message_pool_alloc(&list->file->root->memory, 1, sizeof *copy);
    if (!entry || !copy)
        return RF_ERR_MEMORY;
    *copy = value;
    *entry = (RfPb__AttrEntry){ .key = (char *)key, .value = copy };
    node->attr[node->n_attr++] = entry;
    return RF_OK;
}

rf_status rf_def_list_append(rf_def_list *list, RfPb__NodeDef *node)
{
    if (list->nodes.count == RF_FILE_MAX_NODES)
        return rf_error(RF_ERR_FORMAT, "with its calls inlined, it passes the limit of %d nodes",
                        RF_FILE_MAX_NODES);
    if (!rf_reserve(&list->nodes.at, &list->nodes.capacity, list->nodes.count + 1, sizeof(void *)))
        return RF_ERR_MEMORY;
    list->nodes.at[list->nodes.count++] = node;
    return RF_OK;
}

rf_status rf_def_list_finish(rf_def_list *list, rf_status status)
{
    RfPb__GraphDef *graph =
        status == RF_OK ? rf_message_pool_alloc(&list->file->root->memory, 1, sizeof *graph) : NULL;
    void *nodes =
        graph ? rf_pool_copy(&list->file->pool, list->nodes.at, list->nodes.count, sizeof(void *))
              : NULL;
    if (nodes) {
        *graph = *list->file->root->graph;
        graph->node = nodes;
        graph->n_node = list->nodes.count;
        list->file->graph = graph;
    }
    free(list->nodes.at);
    rf_map_release(&list->names, NULL);
    return status == RF_OK && !nodes ? RF_ERR_MEMORY : status;
}
