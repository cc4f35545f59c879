#include "export/onnx/file.h"

#include <string.h>

#include "export/message_size.h"
#include "import/onnx/tensor.h"
#include "kernels/cpu/elementwise/loops.h"

#define STRING_DTYPE 8

/* Each IR version is the first with its operator set. Files that match strings need the later. */
#define OPSET 18
#define IR_VERSION 8
#define MATCHING_OPSET 20
#define MATCHING_IR_VERSION 9

/* The ops that we take from other domains than the default. */
static const struct {
    const char *op, *domain;
    int64_t version;
} foreign_ops[] = { { "LabelEncoder", "ai.onnx.ml", 2 }, { "Tokenizer", "com.microsoft", 1 } };

/* Gives `name` if there was memory. */
static const char *added(rf_onnx_file *file, bool had_memory, const char *name)
{
    rf_failure_keep(&file->failure, had_memory ? RF_OK : RF_ERR_MEMORY);
    return had_memory ? name : "";
}

static char *new_name(rf_onnx_file *file)
{
    return rf_pool_format(&file->pool, "%s:%zu", file->stem, file->n_named++);
}

/* ---- Nodes ---- */

static RfOx__Attribute *attribute_message(rf_pool *pool, const rf_attr *attr)
{
    RfOx__Attribute message = RF_OX__ATTRIBUTE__INIT;
    message.name = (char *)attr->name;
    message.has_type = true;
    if (attr->kind == RF_KIND_INTS) {
        message.type = RF_ATTRIBUTE_INTS;
        message.n_ints = attr->as.ints.count;
        message.ints = rf_pool_copy(pool, attr->as.ints.at, message.n_ints, sizeof(int64_t));
        if (!message.ints)
            return NULL;
    } else if (attr->kind == RF_KIND_STRING) {
        message.type = RF_ATTRIBUTE_STRING;
        message.s = (char *)attr->as.string;
    } else if (attr->kind == RF_KIND_FLOAT) {
        message.type = RF_ATTRIBUTE_FLOAT;
        message.has_f = true;
        message.f = attr->as.real;
    } else {
        message.type = RF_ATTRIBUTE_INT;
        message.has_i = true;
        message.i = attr->as.integer;
    }
    return rf_pool_copy(pool, &message, 1, sizeof message);
}

const char *rf_onnx_add_node(rf_onnx_file *file, const char *op, const char *const *in, size_t n_in,
                             const rf_attr *attrs)
{
    rf_pool *pool = &file->pool;
    RfOx__Node message = RF_OX__NODE__INIT;
    message.op_type = (char *)op;
    for (size_t i = 0; i < RF_LENGTH(foreign_ops); i++)
        if (strcmp(op, foreign_ops[i].op) == 0)
            message.domain = (char *)foreign_ops[i].domain;
    message.name = new_name(file);
    message.n_output = 1;
    message.output = rf_pool_copy(pool, &message.name, 1, sizeof message.name);
    message.n_input = n_in;
    message.input = rf_pool_copy(pool, in, n_in, sizeof *in);
    message.n_attribute = rf_attrs_count(attrs);
    message.attribute = rf_pool_alloc(pool, message.n_attribute, sizeof(RfOx__Attribute *));
    bool whole = message.name && message.output && message.input && message.attribute;
    for (size_t i = 0; whole && attrs && attrs[i].name; i++) {
        message.attribute[i] = attribute_message(pool, &attrs[i]);
        whole = message.attribute[i];
    }
    RfOx__Node *node = whole ? rf_pool_copy(pool, &message, 1, sizeof message) : NULL;
    return added(file, node && RF_PUSH(file->nodes, node), message.name);
}

static void attach(rf_onnx_file *file, const char *name, RfOx__Attribute *message)
{
    if (file->failure.status != RF_OK)
        return;
    RfOx__Node *node = file->nodes.at[file->nodes.count - 1];
    const size_t size = sizeof(RfOx__Attribute *);
    RfOx__Attribute **all = rf_pool_alloc(&file->pool, node->n_attribute + 1, size);
    message->name = (char *)name;
    message->has_type = true;
    message = rf_pool_copy(&file->pool, message, 1, sizeof *message);
    if (!*added(file, all && message, name))
        return;
    node->attribute = memcpy(all, node->attribute, node->n_attribute * size);
    all[node->n_attribute++] = message;
}

void rf_onnx_attach_strings(rf_onnx_file *file, const char *attribute, rf_names strings)
{
    RfOx__Attribute message = RF_OX__ATTRIBUTE__INIT;
    message.type = RF_ATTRIBUTE_STRINGS;
    message.n_strings = strings.count;
    message.strings = rf_pool_copy(&file->pool, strings.at, strings.count, sizeof *strings.at);
    attach(file, added(file, message.strings, attribute), &message);
}

const char *rf_onnx_cast_to(rf_onnx_file *file, const char *value, rf_dtype dtype)
{
    return rf_onnx_add_node(file, "Cast", &value, 1,
                            RF_ATTRS(RF_ATTR_INT("to", rf_onnx_dtype_code(dtype))));
}

/* ONNX has no assertion, but an index must be within its table, which here is one zero. */
const char *rf_onnx_refuse_if(rf_onnx_file *file, const char *condition, const char *why,
                              const char *value)
{
    const char *ones = rf_onnx_cast_to(file, condition, RF_INT64), *stem = file->stem;
    const char *count =
        rf_onnx_add_node(file, "ReduceSum", &ones, 1, RF_ATTRS(RF_ATTR_INT("keepdims", false)));
    const char *table = rf_onnx_ints(file, &(int64_t){ 0 }, 1);
    file->stem = why;
    const char *zero = rf_onnx_add_node(file, "Gather", RF_NAMES(table, count), NULL);
    file->stem = stem;
    return rf_onnx_add_node(file, "Add", RF_NAMES(value, zero), NULL);
}

/* ---- Constants ---- */

static const char *add_constant(rf_onnx_file *file, RfOx__Tensor *message, rf_shape shape)
{
    message->name = new_name(file);
    message->has_data_type = true;
    message->n_dims = (size_t)shape.rank;
    message->dims = rf_pool_copy(&file->pool, shape.dims, message->n_dims, sizeof(int64_t));
    RfOx__Tensor *tensor = rf_pool_copy(&file->pool, message, 1, sizeof *message);
    bool whole = message->name && message->dims && tensor;
    return added(file, whole && RF_PUSH(file->constants, tensor), message->name);
}

const char *rf_onnx_constant(rf_onnx_file *file, const rf_tensor *value)
{
    RfOx__Tensor message = RF_OX__TENSOR__INIT;
    message.data_type = rf_onnx_dtype_code(value->dtype);
    message.has_raw_data = true;
    message.raw_data = (ProtobufCBinaryData){ rf_tensor_bytes(value), value->data };
    return add_constant(file, &message, value->shape);
}

const char *rf_onnx_string(rf_onnx_file *file, const char *text)
{
    RfOx__Tensor message = RF_OX__TENSOR__INIT;
    message.data_type = STRING_DTYPE;
    const ProtobufCBinaryData bytes = { strlen(text), (uint8_t *)text };
    message.n_string_data = 1;
    message.string_data = rf_pool_copy(&file->pool, &bytes, 1, sizeof bytes);
    return message.string_data ? add_constant(file, &message, RF_SCALAR) : added(file, false, NULL);
}

const char *rf_onnx_ints(rf_onnx_file *file, const int64_t *values, size_t count)
{
    rf_tensor vector = { RF_INT64, RF_SHAPE((int64_t)count),
                         rf_pool_copy(&file->pool, values, count, sizeof *values) };
    return vector.data ? rf_onnx_constant(file, &vector) : added(file, false, NULL);
}

const char *rf_onnx_scalar(rf_onnx_file *file, rf_dtype dtype, double value)
{
    rf_tensor scalar = { dtype, RF_SCALAR, rf_pool_alloc(&file->pool, 1, rf_dtype_size(dtype)) };
    if (!scalar.data)
        return added(file, false, NULL);
    rf_loop_cast_to(dtype)(&(rf_loop_args){ RF_FLOAT64, 1, { &value }, scalar.data });
    return rf_onnx_constant(file, &scalar);
}

/* ---- Inputs and the output ---- */

static RfOx__ValueInfo *describe(rf_pool *pool, const char *name, const rf_tensor *like,
                                 const char *first_axis)
{
    struct {
        RfOx__ValueInfo info;
        RfOx__Type type;
        RfOx__TensorType tensor;
        RfOx__Shape shape;
        RfOx__Dim dims[RF_MAX_RANK], *pointers[RF_MAX_RANK];
    } *parts = rf_pool_alloc(pool, 1, sizeof *parts);
    if (!parts)
        return NULL;
    rf_ox__value_info__init(&parts->info);
    rf_ox__type__init(&parts->type);
    rf_ox__tensor_type__init(&parts->tensor);
    rf_ox__shape__init(&parts->shape);
    parts->info.name = (char *)name;
    parts->info.type = &parts->type;
    parts->type.tensor_type = &parts->tensor;
    parts->tensor.has_elem_type = true;
    parts->tensor.elem_type = rf_onnx_dtype_code(like->dtype);
    parts->tensor.shape = &parts->shape;
    parts->shape.dim = parts->pointers;
    for (int i = 0; i < like->shape.rank; i++) {
        RfOx__Dim *dim = parts->pointers[parts->shape.n_dim++] = &parts->dims[i];
        rf_ox__dim__init(dim);
        dim->has_dim_value = i > 0 && like->shape.dims[i] != RF_UNKNOWN;
        dim->dim_value = like->shape.dims[i];
        dim->dim_param = i > 0 ? NULL : (char *)first_axis;
    }
    return &parts->info;
}

const char *rf_onnx_add_input(rf_onnx_file *file, const char *name, const rf_tensor *like,
                              const char *first_axis, const char *stored_type)
{
    static const struct {
        const char *name;
        int32_t code;
    } types[] = { { "uint16", 4 }, { "float16", 10 }, { "uint32", 12 }, { "uint64", 13 } };
    RfOx__ValueInfo *info = describe(&file->pool, name, like, first_axis);
    added(file, info && RF_PUSH(file->inputs, info), name);
    for (size_t i = 0; info && stored_type && i < RF_LENGTH(types); i++) {
        if (strcmp(stored_type, types[i].name) == 0) {
            info->type->tensor_type->elem_type = types[i].code;
            return rf_onnx_cast_to(file, name, like->dtype);
        }
    }
    return name;
}

static RfOx__ValueInfo *describe_text(rf_pool *pool, const char *name, rf_shape shape,
                                      const char *first_axis)
{
    RfOx__ValueInfo *info = describe(pool, name, &(rf_tensor){ .shape = shape }, first_axis);
    if (info)
        info->type->tensor_type->elem_type = STRING_DTYPE;
    return info;
}

const char *rf_onnx_add_text_input(rf_onnx_file *file, const char *name, rf_shape shape)
{
    RfOx__ValueInfo *info = describe_text(&file->pool, name, shape, "batch");
    return added(file, info && RF_PUSH(file->inputs, info), name);
}

const char *rf_onnx_declare_text(rf_onnx_file *file, const char *name, rf_shape shape)
{
    RfOx__ValueInfo *info = describe_text(&file->pool, name, shape, NULL);
    return added(file, info && RF_PUSH(file->declared, info), name);
}

void rf_onnx_set_output(rf_onnx_file *file, const char *name, const rf_tensor *like,
                        const char *value)
{
    file->output = describe(&file->pool, name, like, "batch");
    if (*added(file, file->output, rf_onnx_add_node(file, "Identity", &value, 1, NULL)))
        file->nodes.at[file->nodes.count - 1]->output[0] = (char *)name;
}

/* ---- Loops ---- */

/* The step's nodes move into the body. Its constants stay outside, where the body can see them. */
const char *rf_onnx_fold_columns(rf_onnx_file *file, rf_onnx_step *step, const char *first,
                                 const char *matrix)
{
    rf_pool *pool = &file->pool;
    const rf_tensor vector = { RF_INT64, RF_SHAPE(RF_UNKNOWN), NULL };
    const char *state = new_name(file), *column = new_name(file);
    if (!state || !column)
        return added(file, false, NULL);
    RfOx__ValueInfo *inputs[] = { describe(pool, state, &vector, NULL),
                                  describe(pool, column, &vector, NULL) };
    const size_t n_outside = file->nodes.count;
    RfOx__Graph body = RF_OX__GRAPH__INIT;
    body.name = "step";
    RfOx__ValueInfo *output = describe(pool, step(file, state, column), &vector, NULL);
    body.n_output = 1;
    body.output = &output;
    body.n_input = RF_LENGTH(inputs);
    body.input = inputs;
    body.n_node = file->nodes.count - n_outside;
    body.node = file->nodes.at + n_outside;
    bool whole = inputs[0] && inputs[1] && output;
    uint8_t *bytes = whole ? rf_pool_alloc(pool, rf_ox__graph__get_packed_size(&body), 1) : NULL;
    RfOx__Attribute message = RF_OX__ATTRIBUTE__INIT;
    message.type = RF_ATTRIBUTE_GRAPH;
    message.has_g = true;
    message.g = (ProtobufCBinaryData){ bytes ? rf_ox__graph__pack(&body, bytes) : 0, bytes };
    file->nodes.count = n_outside;

    const char *last =
        rf_onnx_add_node(file, "Scan", RF_NAMES(first, matrix),
                         RF_ATTRS(RF_ATTR_INT("num_scan_inputs", 1),
                                  RF_ATTR_INTS("scan_input_axes", &(int64_t){ 1 }, 1)));
    attach(file, added(file, bytes, "body"), &message);
    return last;
}

/* ---- The whole ---- */

static bool has_op(const rf_onnx_file *file, const char *op)
{
    for (size_t i = 0; i < file->nodes.count; i++)
        if (strcmp(file->nodes.at[i]->op_type, op) == 0)
            return true;
    return false;
}

typedef struct {
    RfOx__OperatorSet at[1 + RF_LENGTH(foreign_ops)], *pointers[1 + RF_LENGTH(foreign_ops)];
} operator_sets;

static void import_set(RfOx__Model *model, operator_sets *room, const char *domain, int64_t version)
{
    RfOx__OperatorSet *set = &room->at[model->n_opset_import];
    rf_ox__operator_set__init(set);
    set->domain = (char *)domain;
    set->has_version = true;
    set->version = version;
    model->opset_import = room->pointers;
    room->pointers[model->n_opset_import++] = set;
}

static void import_operators(const rf_onnx_file *file, RfOx__Model *model, operator_sets *room)
{
    bool matches = has_op(file, "RegexFullMatch");
    model->has_ir_version = true;
    model->ir_version = matches ? MATCHING_IR_VERSION : IR_VERSION;
    import_set(model, room, NULL, matches ? MATCHING_OPSET : OPSET);
    for (size_t i = 0; i < RF_LENGTH(foreign_ops); i++)
        if (has_op(file, foreign_ops[i].op))
            import_set(model, room, foreign_ops[i].domain, foreign_ops[i].version);
}

rf_status rf_onnx_pack(rf_onnx_file *file, const char *key, const char *value, void **bytes,
                       size_t *size)
{
    RF_TRY(rf_failure_raise(&file->failure));
    RfOx__Graph graph = RF_OX__GRAPH__INIT;
    graph.name = "model";
    graph.n_node = file->nodes.count;
    graph.node = file->nodes.at;
    graph.n_initializer = file->constants.count;
    graph.initializer = file->constants.at;
    graph.n_input = file->inputs.count;
    graph.input = file->inputs.at;
    graph.n_output = 1;
    graph.output = &file->output;
    graph.n_value_info = file->declared.count;
    graph.value_info = file->declared.at;

    RfOx__Property property = RF_OX__PROPERTY__INIT;
    property.key = (char *)key;
    property.value = (char *)value;
    RfOx__Model model = RF_OX__MODEL__INIT;
    operator_sets operators;
    import_operators(file, &model, &operators);
    model.producer_name = "rankflow";
    model.producer_version = RF_VERSION;
    model.graph = &graph;
    model.n_metadata_props = 1;
    model.metadata_props = (RfOx__Property *[]){ &property };

    size_t length = rf_ox__model__get_packed_size(&model);
    RF_TRY(rf_check_message_size(length));
    uint8_t *packed = rf_alloc(length, 1);
    if (!packed)
        return RF_ERR_MEMORY;
    *size = rf_ox__model__pack(&model, packed);
    *bytes = packed;
    return RF_OK;
}

void rf_onnx_release(rf_onnx_file *file)
{
    free(file->nodes.at);
    free(file->constants.at);
    free(file->inputs.at);
    free(file->declared.at);
    rf_pool_release(&file->pool);
}
