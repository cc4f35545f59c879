#include "export/onnx/file.h"

#include <string.h>

#include "export/freeze.h"
#include "kernels/cpu/elementwise/loops.h"

#define IR_VERSION 8 /* the first with our operator set */

int64_t rf_onnx_dtype(rf_dtype dtype)
{
    static const struct {
        rf_dtype ours;
        int64_t theirs;
    } codes[] = {
        { RF_FLOAT32, 1 },    { RF_UINT8, 2 },       { RF_INT8, 3 },     { RF_INT16, 5 },
        { RF_INT32, 6 },      { RF_INT64, 7 },       { RF_BOOL, 9 },     { RF_FLOAT64, 11 },
        { RF_COMPLEX64, 14 }, { RF_COMPLEX128, 15 }, { RF_FLOAT16, 10 }, { RF_BFLOAT16, 16 },
    };
    size_t i = 0;
    while (i + 1 < RF_LENGTH(codes) && codes[i].ours != dtype)
        i++;
    return codes[i].theirs;
}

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

static RfOnnxPb__Attribute *attribute_message(rf_pool *pool, const rf_attr *attr)
{
    RfOnnxPb__Attribute message = RF_ONNX_PB__ATTRIBUTE__INIT;
    message.name = (char *)attr->name;
    if (attr->kind == RF_KIND_INTS) {
        message.type = RF_ONNX_PB__ATTRIBUTE__KIND__INTS;
        message.n_ints = attr->as.ints.count;
        message.ints = rf_pool_copy(pool, attr->as.ints.at, message.n_ints, sizeof(int64_t));
        if (!message.ints)
            return NULL;
    } else if (attr->kind == RF_KIND_STRING) {
        message.type = RF_ONNX_PB__ATTRIBUTE__KIND__STRING;
        message.s = (char *)attr->as.string;
    } else if (attr->kind == RF_KIND_FLOAT) {
        message.type = RF_ONNX_PB__ATTRIBUTE__KIND__FLOAT;
        message.has_f = true;
        message.f = attr->as.real;
    } else {
        message.type = RF_ONNX_PB__ATTRIBUTE__KIND__INT;
        message.has_i = true;
        message.i = attr->as.integer;
    }
    return rf_pool_copy(pool, &message, 1, sizeof message);
}

const char *rf_onnx_add_node(rf_onnx_file *file, const char *op, const char *const *in, size_t n_in,
                             const rf_attr *attrs)
{
    rf_pool *pool = &file->pool;
    RfOnnxPb__Node message = RF_ONNX_PB__NODE__INIT;
    message.op_type = (char *)op;
    message.name = message.output = new_name(file);
    message.n_input = n_in;
    message.input = rf_pool_copy(pool, in, n_in, sizeof *in);
    message.n_attribute = rf_attrs_count(attrs);
    message.attribute = rf_pool_alloc(pool, message.n_attribute, sizeof(RfOnnxPb__Attribute *));
    bool whole = message.name && message.input && message.attribute;
    for (size_t i = 0; whole && attrs && i < message.n_attribute; i++) {
        message.attribute[i] = attribute_message(pool, &attrs[i]);
        whole = message.attribute[i];
    }
    RfOnnxPb__Node *node = whole ? rf_pool_copy(pool, &message, 1, sizeof message) : NULL;
    return added(file, node && RF_PUSH(file->nodes, node), message.output);
}

/* ---- Constants ---- */

const char *rf_onnx_constant(rf_onnx_file *file, const rf_tensor *value)
{
    RfOnnxPb__Tensor message = RF_ONNX_PB__TENSOR__INIT;
    message.name = new_name(file);
    message.data_type = (int32_t)rf_onnx_dtype(value->dtype);
    message.n_dims = (size_t)value->shape.rank;
    message.dims = rf_pool_copy(&file->pool, value->shape.dims, message.n_dims, sizeof(int64_t));
    message.raw_data = (ProtobufCBinaryData){ rf_tensor_bytes(value), value->data };
    RfOnnxPb__Tensor *tensor = rf_pool_copy(&file->pool, &message, 1, sizeof message);
    bool whole = message.name && message.dims && tensor;
    return added(file, whole && RF_PUSH(file->constants, tensor), message.name);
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

static RfOnnxPb__ValueInfo *describe(rf_pool *pool, const char *name, const rf_tensor *like)
{
    struct {
        RfOnnxPb__ValueInfo info;
        RfOnnxPb__Type type;
        RfOnnxPb__TensorType tensor;
        RfOnnxPb__Shape shape;
        RfOnnxPb__Dim dims[RF_MAX_RANK], *pointers[RF_MAX_RANK];
    } *parts = rf_pool_alloc(pool, 1, sizeof *parts);
    if (!parts)
        return NULL;
    rf_onnx_pb__value_info__init(&parts->info);
    rf_onnx_pb__type__init(&parts->type);
    rf_onnx_pb__tensor_type__init(&parts->tensor);
    rf_onnx_pb__shape__init(&parts->shape);
    parts->info.name = (char *)name;
    parts->info.type = &parts->type;
    parts->type.tensor_type = &parts->tensor;
    parts->tensor.elem_type = (int32_t)rf_onnx_dtype(like->dtype);
    parts->tensor.shape = &parts->shape;
    parts->shape.dim = parts->pointers;
    for (int i = 0; i < like->shape.rank; i++) {
        RfOnnxPb__Dim *dim = parts->pointers[parts->shape.n_dim++] = &parts->dims[i];
        rf_onnx_pb__dim__init(dim);
        dim->has_dim_value = i > 0 && like->shape.dims[i] != RF_UNKNOWN;
        dim->dim_value = like->shape.dims[i];
        dim->dim_param = i > 0 ? NULL : "batch";
    }
    return &parts->info;
}

const char *rf_onnx_add_input(rf_onnx_file *file, const char *name, const rf_tensor *like,
                              const char *stored_type)
{
    static const struct {
        const char *name;
        int32_t code;
    } types[] = { { "uint16", 4 }, { "float16", 10 }, { "uint32", 12 }, { "uint64", 13 } };
    RfOnnxPb__ValueInfo *info = describe(&file->pool, name, like);
    added(file, info && RF_PUSH(file->inputs, info), name);
    for (size_t i = 0; info && stored_type && i < RF_LENGTH(types); i++) {
        if (strcmp(stored_type, types[i].name) == 0) {
            info->type->tensor_type->elem_type = types[i].code;
            return rf_onnx_add_node(file, "Cast", &name, 1,
                                    RF_ATTRS(RF_ATTR_INT("to", rf_onnx_dtype(like->dtype))));
        }
    }
    return name;
}

void rf_onnx_set_output(rf_onnx_file *file, const char *name, const rf_tensor *like,
                        const char *value)
{
    file->output = describe(&file->pool, name, like);
    if (*added(file, file->output, rf_onnx_add_node(file, "Identity", &value, 1, NULL)))
        file->nodes.at[file->nodes.count - 1]->output = (char *)name;
}

/* ---- The whole ---- */

rf_status rf_onnx_pack(rf_onnx_file *file, const char *key, const char *value, void **bytes,
                       size_t *size)
{
    RF_TRY(rf_failure_raise(&file->failure));
    RfOnnxPb__Graph graph = RF_ONNX_PB__GRAPH__INIT;
    graph.name = "model";
    graph.n_node = file->nodes.count;
    graph.node = file->nodes.at;
    graph.n_initializer = file->constants.count;
    graph.initializer = file->constants.at;
    graph.n_input = file->inputs.count;
    graph.input = file->inputs.at;
    graph.output = file->output;

    RfOnnxPb__OperatorSet operators = RF_ONNX_PB__OPERATOR_SET__INIT;
    operators.version = RF_ONNX_OPSET;
    RfOnnxPb__Property property = RF_ONNX_PB__PROPERTY__INIT;
    property.key = (char *)key;
    property.value = (char *)value;
    RfOnnxPb__Model model = RF_ONNX_PB__MODEL__INIT;
    model.ir_version = IR_VERSION;
    model.producer_name = "rankflow";
    model.producer_version = RF_VERSION;
    model.graph = &graph;
    model.opset_import = &operators;
    model.metadata_props = &property;

    size_t length = rf_onnx_pb__model__get_packed_size(&model);
    RF_TRY(rf_check_message_size(length));
    uint8_t *packed = rf_alloc(length, 1);
    if (!packed)
        return RF_ERR_MEMORY;
    *size = rf_onnx_pb__model__pack(&model, packed);
    *bytes = packed;
    return RF_OK;
}

void rf_onnx_release(rf_onnx_file *file)
{
    free(file->nodes.at);
    free(file->constants.at);
    free(file->inputs.at);
    rf_pool_release(&file->pool);
}
