#include "import/tensorflow/files/saved_gradients.h"

#include <string.h>

#include "import/tensorflow/files/output_names.h"

typedef struct {
    char *function;
    const RfPb__ConcreteFunction *saved;
} gradient;

typedef struct {
    rf_def_list list; /* only makes nodes */
    const RfPb__SavedObjects *objects;
    rf_map functions, gradients; /* by name */
    rf_map nodes;                /* of `owner`, by name */
    const char *owner;
} attacher;

static const gradient *gradient_of(const attacher *a, const RfPb__NodeDef *node)
{
    for (size_t i = 0; node->op && strcmp(node->op, "IdentityN") == 0 && i < node->n_attr; i++) {
        const RfPb__AttrEntry *entry = node->attr[i];
        if (entry->key && strcmp(entry->key, RF_GRADIENT_ATTR) == 0 && entry->value &&
            entry->value->value_case == RF_PB__ATTR_VALUE__VALUE_S)
            return rf_map_get(&a->gradients, entry->value->s);
    }
    return NULL;
}

/* "node:index", or NULL if it is no tensor of the owner. */
static const char *captured_tensor(const attacher *a, int32_t object)
{
    const RfPb__CapturedTensor *tensor =
        (size_t)object < a->objects->n_nodes ? a->objects->nodes[object]->captured_tensor : NULL;
    return tensor && tensor->name && strchr(tensor->name, ':') && tensor->concrete_function &&
                   strcmp(tensor->concrete_function, a->owner) == 0
               ? tensor->name
               : NULL;
}

/* Whether "argument" or "node:output:index" is output `index` of that argument or node. */
static bool is_same(const attacher *a, const char *input, const char *maker, size_t index)
{
    size_t length = strlen(maker), first;
    if (strncmp(input, maker, length) != 0 || (input[length] && input[length] != ':'))
        return false;
    const RfPb__NodeDef *node = rf_map_get(&a->nodes, maker);
    const char *output = input + length + 1, *end = input[length] ? strchr(output, ':') : NULL;
    return !node || (end && node->op &&
                     rf_output_index(node->op, output, (size_t)(end - output), &first) == RF_OK &&
                     first + strtoul(end + 1, NULL, 10) == index);
}

static rf_status find_or_add_input(attacher *a, RfPb__NodeDef *node, const char *tensor,
                                   int64_t *out)
{
    rf_message_pool *memory = &a->list.file->memory;
    const char *colon = strchr(tensor, ':');
    char *maker = rf_message_pool_format(memory, "%.*s", (int)(colon - tensor), tensor);
    if (!maker)
        return RF_ERR_MEMORY;
    for (*out = 0; *out < (int64_t)node->n_input; ++*out)
        if (is_same(a, node->input[*out], maker, strtoul(colon + 1, NULL, 10)))
            return RF_OK;
    return rf_node_def_add_input(node, rf_message_pool_format(memory, "%s:%s", maker, colon));
}

static rf_status add_list(attacher *a, RfPb__NodeDef *node, const char *key, size_t room,
                          RfPb__AttrList **out)
{
    *out = rf_message_pool_alloc(&a->list.file->memory, 1, sizeof **out);
    if (!*out || !((*out)->i = rf_message_pool_alloc(&a->list.file->memory, room, sizeof(int64_t))))
        return RF_ERR_MEMORY;
    RfPb__AttrValue value = { .value_case = RF_PB__ATTR_VALUE__VALUE_LIST, .list = *out };
    return rf_def_list_add_attr(&a->list, node, key, value);
}

/* In Python the function gave a gradient or None for each input. The Nones are not results. */
static const RfPb__StructureList *gradients_given(const gradient *g, size_t n_inputs)
{
    const RfPb__Structure *all = g->saved->output_signature;
    const RfPb__StructureList *list = !all              ? NULL
                                      : all->list_value ? all->list_value
                                                        : all->tuple_value;
    for (size_t i = 0; list && i < list->n_values; i++)
        if (!list->values[i]->none_value && !list->values[i]->tensor_spec_value)
            return NULL;
    return list && list->n_values == n_inputs ? list : NULL;
}

static rf_status attach(attacher *a, const gradient *g, RfPb__NodeDef **place)
{
    const RfPb__NodeDef *old = *place;
    size_t n_data = 0, n_captured = g->saved->n_bound_inputs;
    while (n_data < old->n_input && old->input[n_data][0] != '^')
        n_data++;
    const RfPb__StructureList *given = gradients_given(g, n_data);
    for (size_t i = 0; given && i < n_captured; i++)
        given = captured_tensor(a, g->saved->bound_inputs[i]) ? given : NULL;
    if (!given)
        return RF_OK;

    RfPb__NodeDef *node =
        rf_def_list_new(&a->list, old->name, old->op, old->n_input + n_captured, old->n_attr + 3);
    RfPb__FunctionRef *ref = rf_message_pool_alloc(&a->list.file->memory, 1, sizeof *ref);
    if (!node || !ref)
        return RF_ERR_MEMORY;
    node->device = old->device;
    for (; node->n_attr < old->n_attr; node->n_attr++)
        node->attr[node->n_attr] = old->attr[node->n_attr];
    ref->name = g->function;
    RfPb__AttrValue function = { .value_case = RF_PB__ATTR_VALUE__VALUE_FUNC, .func = ref };
    RfPb__AttrList *captured, *targets;
    RF_TRY(rf_def_list_add_attr(&a->list, node, RF_GRADIENT_FUNCTION_ATTR, function));
    RF_TRY(add_list(a, node, RF_GRADIENT_CAPTURED_ATTR, n_captured, &captured));
    RF_TRY(add_list(a, node, RF_GRADIENT_TARGETS_ATTR, n_data, &targets));
    for (size_t i = 0; i < n_data; i++) {
        node->input[node->n_input++] = old->input[i];
        if (given->values[i]->tensor_spec_value)
            targets->i[targets->n_i++] = (int64_t)i;
    }
    for (size_t i = 0; i < n_captured; i++)
        RF_TRY(find_or_add_input(a, node, captured_tensor(a, g->saved->bound_inputs[i]),
                                 &captured->i[captured->n_i++]));
    for (size_t i = n_data; i < old->n_input; i++)
        node->input[node->n_input++] = old->input[i];
    *place = node;
    return RF_OK;
}

static rf_status attach_within(attacher *a, RfPb__FunctionDef *def)
{
    rf_map_release(&a->nodes, NULL);
    a->nodes = (rf_map){ 0 };
    a->owner = def->signature ? def->signature->name : NULL;
    for (size_t i = 0; i < def->n_node_def; i++)
        if (def->node_def[i]->name)
            RF_TRY(rf_map_put(&a->nodes, def->node_def[i]->name, def->node_def[i]));
    for (size_t i = 0; a->owner && i < def->n_node_def; i++) {
        const gradient *g = def->node_def[i]->name ? gradient_of(a, def->node_def[i]) : NULL;
        RF_TRY(g ? attach(a, g, &def->node_def[i]) : RF_OK);
    }
    return RF_OK;
}

static rf_status attach_all(attacher *a, const RfPb__FunctionLibrary *library)
{
    for (size_t i = 0; i < a->objects->n_concrete_functions; i++) {
        const RfPb__ConcreteFunctionEntry *entry = a->objects->concrete_functions[i];
        RF_TRY(entry->key ? rf_map_put(&a->functions, entry->key, entry->value) : RF_OK);
    }
    for (size_t i = 0; i < library->n_registered_gradients; i++) {
        const RfPb__RegisteredGradient *pair = library->registered_gradients[i];
        gradient *g = rf_message_pool_alloc(&a->list.file->memory, 1, sizeof *g);
        if (!g)
            return RF_ERR_MEMORY;
        g->function = pair->gradient_func;
        g->saved = g->function ? rf_map_get(&a->functions, g->function) : NULL;
        if (g->saved && pair->registered_op_type)
            RF_TRY(rf_map_put(&a->gradients, pair->registered_op_type, g));
    }
    for (size_t i = 0; a->gradients.count && i < library->n_function; i++)
        RF_TRY(attach_within(a, library->function[i]));
    return RF_OK;
}

rf_status rf_saved_gradients_attach(rf_graph_file *file, const RfPb__SavedGraph *saved)
{
    attacher a = { .list.file = file, .objects = saved->object_graph_def };
    const RfPb__FunctionLibrary *library = saved->graph_def->library;
    rf_status status = a.objects && library ? attach_all(&a, library) : RF_OK;
    rf_map_release(&a.nodes, NULL);
    rf_map_release(&a.gradients, NULL);
    rf_map_release(&a.functions, NULL);
    return status;
}
