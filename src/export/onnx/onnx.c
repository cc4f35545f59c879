#include "export/onnx/onnx.h"

#include <string.h>

#include "export/onnx/rules.h"
#include "graph/copy.h"
#include "ops/shape.h"

static const int64_t to_channels_first[] = { 0, 3, 1, 2 }, to_channels_last[] = { 0, 2, 3, 1 };

/* ---- Inputs ---- */

const char *rf_onnx_refuse(rf_onnx_step *step, const char *need)
{
    rf_status status = rf_error(RF_ERR_UNSUPPORTED, "ONNX export needs %s", need);
    rf_failure_keep(&step->file->failure, rf_node_error(status, step->node));
    return "";
}

static rf_onnx_value *value_of(const rf_onnx_step *step, size_t index)
{
    rf_edge edge = step->node->in[index];
    return &step->values[edge.node->id][edge.index];
}

/* Constants are named after their own nodes, not after the first that takes them. */
static const char *add_constant(rf_onnx_step *step, size_t index, const rf_tensor *value)
{
    step->file->stem = step->node->in[index].node->name;
    const char *name = rf_onnx_constant(step->file, value);
    step->file->stem = step->node->name;
    return name;
}

static const char *transpose(rf_onnx_step *step, const char *value, const int64_t order[4])
{
    return rf_onnx_node(step->file, "Transpose", &value, 1,
                        RF_ATTRS(RF_ATTR_INTS("perm", order, 4)));
}

static void transpose_data(const rf_tensor *from, const int64_t order[4], rf_tensor *to)
{
    size_t size = rf_dtype_size(from->dtype), strides[4];
    for (int i = 0; i < 4; i++) {
        to->shape.dims[i] = from->shape.dims[order[i]];
        strides[i] = size * rf_shape_product(from->shape, (int)order[i] + 1, 4);
    }
    for (size_t n = 0, count = rf_tensor_count(from); n < count; n++) {
        size_t offset = 0;
        for (size_t i = 4, rest = n; i-- > 0; rest /= (size_t)to->shape.dims[i])
            offset += rest % (size_t)to->shape.dims[i] * strides[i];
        memcpy((char *)to->data + n * size, (const char *)from->data + offset, size);
    }
}

const char *rf_onnx_input(rf_onnx_step *step, size_t index)
{
    rf_onnx_value *value = value_of(step, index);
    if (!value->in[RF_AS_IS])
        value->in[RF_AS_IS] =
            value->in[RF_CHANNELS_FIRST]
                ? transpose(step, value->in[RF_CHANNELS_FIRST], to_channels_last)
                : add_constant(step, index, rf_edge_tensor(step->node->in[index]));
    return value->in[RF_AS_IS];
}

const char *rf_onnx_input_transposed(rf_onnx_step *step, size_t index, rf_shape shape,
                                     const int64_t order[4])
{
    rf_tensor from = *rf_edge_tensor(step->node->in[index]);
    if (!from.data) {
        const char *value = rf_onnx_input(step, index);
        if (!rf_shape_equal(from.shape, shape))
            value = RF_ONNX_OP(step, "Reshape", value, rf_onnx_ints(step->file, shape.dims, 4));
        return transpose(step, value, order);
    }
    from.shape = shape;
    rf_tensor to = { from.dtype, shape,
                     rf_pool_alloc(&step->file->pool, rf_tensor_bytes(&from), 1) };
    rf_failure_keep(&step->file->failure, to.data ? RF_OK : RF_ERR_MEMORY);
    if (to.data)
        transpose_data(&from, order, &to);
    return add_constant(step, index, &to);
}

const char *rf_onnx_input_in(rf_onnx_step *step, size_t index, rf_onnx_layout layout)
{
    const rf_tensor *tensor = rf_edge_tensor(step->node->in[index]);
    if (layout == RF_AS_IS || tensor->shape.rank == 0)
        return rf_onnx_input(step, index);
    rf_onnx_value *value = value_of(step, index);
    if (!value->in[layout]) {
        rf_shape shape = tensor->data ? RF_SHAPE(1, 1, 1, 1) : tensor->shape;
        for (int i = 0; tensor->data && i < tensor->shape.rank; i++) /* as it broadcasts */
            shape.dims[4 - tensor->shape.rank + i] = tensor->shape.dims[i];
        const char *moved = rf_onnx_input_transposed(step, index, shape, to_channels_first);
        if (tensor->data)
            return moved;
        value->in[layout] = moved;
    }
    return value->in[layout];
}

const char *rf_onnx_cast(rf_onnx_step *step, const char *value, rf_dtype dtype)
{
    return rf_onnx_node(step->file, "Cast", &value, 1,
                        RF_ATTRS(RF_ATTR_INT("to", rf_onnx_dtype(dtype))));
}

rf_int_list rf_onnx_input_ints(rf_onnx_step *step, size_t index)
{
    const rf_tensor *tensor = rf_edge_tensor(step->node->in[index]);
    size_t count = tensor->data ? rf_tensor_count(tensor) : 0;
    int64_t *items = rf_pool_alloc(&step->file->pool, count, sizeof *items);
    rf_failure_keep(&step->file->failure, items ? RF_OK : RF_ERR_MEMORY);
    if (!tensor->data)
        rf_onnx_refuse(step, "its axes, bounds and sizes to be constants");
    for (size_t i = 0; items && i < count; i++)
        items[i] = rf_tensor_int(tensor, i);
    return (rf_int_list){ items, items ? count : 0 };
}

const char *rf_onnx_input_int64(rf_onnx_step *step, size_t index)
{
    const rf_tensor *tensor = rf_edge_tensor(step->node->in[index]);
    if (tensor->dtype == RF_INT64)
        return rf_onnx_input(step, index);
    if (!tensor->data || tensor->shape.rank != 1)
        return rf_onnx_cast(step, rf_onnx_input(step, index), RF_INT64);
    rf_int_list items = rf_onnx_input_ints(step, index);
    return rf_onnx_ints(step->file, items.at, items.count);
}

/* ---- Nodes ---- */

static const rf_onnx_rule *find_in(const rf_onnx_rule *rule, const rf_node *node)
{
    while (rule->ours && strcmp(rule->ours, node->def->name) != 0)
        rule++;
    return rule->ours ? rule : NULL;
}

static const rf_onnx_rule *find_rule(const rf_node *node)
{
    const rf_onnx_rule *rule = find_in(rf_onnx_elementwise_rules, node);
    rule = rule ? rule : find_in(rf_onnx_array_rules, node);
    return rule ? rule : find_in(rf_onnx_network_rules, node);
}

static rf_status check_ops(const rf_graph *g)
{
    char list[RF_MESSAGE_SIZE] = "";
    for (size_t id = 0; id + 1 < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        rf_short_text entry;
        snprintf(entry.text, sizeof entry.text, ", %s (", node->def->name);
        if (rf_node_is(node, RF_OP_CONSTANT | RF_OP_FED) || find_rule(node) ||
            strstr(list, entry.text))
            continue;
        size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%snode \"%s\")", entry.text, node->name);
    }
    if (!*list)
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED,
                    "these ops can be exported as a GraphDef, but not to ONNX: %s", list + 2);
}

/* Operator set 18 computes with no complex numbers, and some of its ops lack further dtypes. */
static rf_dtypes lacking_dtypes(const rf_node *node)
{
    const rf_dtypes narrow = RF_INTEGERS & ~RF_INDICES;
    if (RF_NODE_OP_IS(node, "AddN", "Round", "Conv2D", "DepthwiseConv2dNative"))
        return RF_COMPLEXES | RF_INTEGERS;
    if (RF_NODE_OP_IS(node, "Pow", "Sum", "Mean", "Prod", "MatMul", "BatchMatMul", "BatchMatMulV2"))
        return RF_COMPLEXES | narrow;
    if (RF_NODE_OP_IS(node, "Neg", "Relu"))
        return RF_COMPLEXES | RF_ONLY(RF_UINT8);
    if (RF_NODE_OP_IS(node, "Max", "Min"))
        return RF_ONLY(RF_INT16);
    if (RF_NODE_OP_IS(node, "MaxPool"))
        return RF_ONLY(RF_INT16) | RF_INDICES;
    return RF_NODE_OP_IS(node, "ArgMax", "ArgMin") ? RF_ONLY(RF_BOOL) : RF_COMPLEXES;
}

static void check_dtype(rf_onnx_step *step, rf_dtype dtype)
{
    rf_short_text need;
    if (!rf_dtype_in(dtype, lacking_dtypes(step->node)))
        return;
    snprintf(need.text, sizeof need.text, "another dtype than %s here", rf_dtype_name(dtype));
    rf_onnx_refuse(step, need.text);
}

static rf_onnx_layout layout_of_elements(const rf_onnx_step *step)
{
    rf_onnx_layout layout = RF_AS_IS;
    for (size_t i = 0; i < step->node->n_in; i++) {
        const rf_tensor *tensor = rf_edge_tensor(step->node->in[i]);
        int rank = tensor->shape.rank;
        if (rank != 0 && rank != 4 && !(tensor->data && rank < 4))
            return RF_AS_IS;
        if (value_of(step, i)->in[RF_CHANNELS_FIRST])
            layout = RF_CHANNELS_FIRST;
    }
    return layout;
}

static rf_status translate(rf_onnx_step *step)
{
    const rf_node *node = step->node;
    const rf_onnx_rule *rule = find_rule(node);
    const rf_attr *format = rf_attrs_find(node->attrs, "data_format");
    if (format && strcmp(format->as.string, "NHWC") != 0)
        rf_onnx_refuse(step, "the data_format NHWC");
    check_dtype(step, rf_edge_tensor(node->in[0])->dtype);
    check_dtype(step, node->out[0].dtype);
    step->op = rule->theirs;
    if (find_in(rf_onnx_elementwise_rules, node)) {
        const char **in = rf_pool_alloc(&step->file->pool, node->n_in, sizeof *in);
        if (!in)
            return RF_ERR_MEMORY;
        step->layout = layout_of_elements(step);
        for (size_t i = 0; i < node->n_in; i++)
            in[i] = rf_onnx_input_in(step, i, step->layout);
        step->in = in;
    }
    for (; step->output < node->n_out; step->output++) {
        const char *name = rule->translate
                               ? rule->translate(step)
                               : rf_onnx_node(step->file, step->op, step->in, node->n_in, NULL);
        step->values[node->id][step->output].in[step->layout] = name;
    }
    return rf_failure_raise(&step->file->failure);
}

static rf_status translate_all(rf_onnx_file *file, const rf_frozen *model)
{
    const rf_graph *g = model->graph;
    rf_onnx_value **values = rf_pool_alloc(&file->pool, g->nodes.count, sizeof(rf_onnx_value *));
    if (!values)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        rf_onnx_step step = { .file = file, .values = values, .node = node };
        values[id] = rf_pool_alloc(&file->pool, node->n_out, sizeof(rf_onnx_value));
        if (!values[id])
            return RF_ERR_MEMORY;
        file->stem = node->name;
        if (id + 1 == g->nodes.count) {
            rf_onnx_set_output(file, node->name, &model->output, rf_onnx_input(&step, 0));
        } else if (rf_node_is(node, RF_OP_FED)) {
            rf_onnx_add_input(file, node->name, node->out);
            values[id]->in[RF_AS_IS] = node->name;
        } else if (!rf_node_is(node, RF_OP_CONSTANT)) {
            RF_TRY(translate(&step));
        }
    }
    return RF_OK;
}

rf_status rf_onnx_write(const rf_frozen *model, const char *signature, void **bytes, size_t *size)
{
    RF_TRY(check_ops(model->graph));
    rf_onnx_file file = { 0 };
    rf_status status = translate_all(&file, model);
    if (status == RF_OK)
        status = rf_onnx_pack(&file, "rankflow.signature", signature, bytes, size);
    rf_onnx_release(&file);
    return status;
}
