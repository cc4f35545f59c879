#include "export/onnx/node.h"

#include <string.h>

#include "ops/shape.h"

static const int64_t to_channels_first[] = { 0, 3, 1, 2 }, to_channels_last[] = { 0, 2, 3, 1 };

const char *rf_onnx_refuse(rf_onnx_node *n, const char *need)
{
    rf_status status = rf_error(RF_ERR_UNSUPPORTED, "ONNX export needs %s", need);
    rf_failure_keep(&n->file->failure, rf_node_error(status, n->source));
    return "";
}

rf_onnx_value *rf_onnx_input_value(const rf_onnx_node *n, size_t index)
{
    rf_edge edge = n->source->in[index];
    return &n->values[edge.node->id][edge.index];
}

/* Constants are named after their own nodes, not after the first that takes them. */
static const char *add_constant(rf_onnx_node *n, size_t index, const rf_tensor *value)
{
    n->file->stem = n->source->in[index].node->name;
    const char *name = rf_onnx_constant(n->file, value);
    n->file->stem = n->source->name;
    return name;
}

static const char *transpose(rf_onnx_node *n, const char *value, const int64_t order[4])
{
    return rf_onnx_add_node(n->file, "Transpose", &value, 1,
                            RF_ATTRS(RF_ATTR_INTS("perm", order, 4)));
}

static void transpose_data(const rf_tensor *from, const int64_t order[4], rf_tensor *to)
{
    size_t size = rf_dtype_size(from->dtype), strides[4];
    for (int i = 0; i < 4; i++) {
        to->shape.dims[i] = from->shape.dims[order[i]];
        strides[i] = size * rf_shape_product(from->shape, (int)order[i] + 1, 4);
    }
    for (size_t at = 0, count = rf_tensor_count(from); at < count; at++) {
        size_t offset = 0;
        for (size_t i = 4, rest = at; i-- > 0; rest /= (size_t)to->shape.dims[i])
            offset += rest % (size_t)to->shape.dims[i] * strides[i];
        memcpy((char *)to->data + at * size, (const char *)from->data + offset, size);
    }
}

const char *rf_onnx_input(rf_onnx_node *n, size_t index)
{
    rf_onnx_value *value = rf_onnx_input_value(n, index);
    if (!value->in[RF_AS_IS])
        value->in[RF_AS_IS] = value->in[RF_CHANNELS_FIRST]
                                  ? transpose(n, value->in[RF_CHANNELS_FIRST], to_channels_last)
                                  : add_constant(n, index, rf_edge_tensor(n->source->in[index]));
    return value->in[RF_AS_IS];
}

const char *rf_onnx_input_transposed(rf_onnx_node *n, size_t index, rf_shape shape,
                                     const int64_t order[4])
{
    rf_tensor from = *rf_edge_tensor(n->source->in[index]);
    if (!from.data) {
        const char *value = rf_onnx_input(n, index);
        if (!rf_shape_equal(from.shape, shape))
            value = RF_ONNX_OP(n, "Reshape", value, rf_onnx_ints(n->file, shape.dims, 4));
        return transpose(n, value, order);
    }
    from.shape = shape;
    rf_tensor to = { from.dtype, shape, rf_pool_alloc(&n->file->pool, rf_tensor_bytes(&from), 1) };
    rf_failure_keep(&n->file->failure, to.data ? RF_OK : RF_ERR_MEMORY);
    if (to.data)
        transpose_data(&from, order, &to);
    return add_constant(n, index, &to);
}

const char *rf_onnx_input_in(rf_onnx_node *n, size_t index, rf_onnx_layout layout)
{
    const rf_tensor *tensor = rf_edge_tensor(n->source->in[index]);
    if (layout == RF_AS_IS || tensor->shape.rank == 0)
        return rf_onnx_input(n, index);
    rf_onnx_value *value = rf_onnx_input_value(n, index);
    if (!value->in[layout]) {
        rf_shape shape = tensor->data ? RF_SHAPE(1, 1, 1, 1) : tensor->shape;
        for (int i = 0; tensor->data && i < tensor->shape.rank; i++) /* as it broadcasts */
            shape.dims[4 - tensor->shape.rank + i] = tensor->shape.dims[i];
        const char *moved = rf_onnx_input_transposed(n, index, shape, to_channels_first);
        if (tensor->data)
            return moved;
        value->in[layout] = moved;
    }
    return value->in[layout];
}

const char *rf_onnx_cast(rf_onnx_node *n, const char *value, rf_dtype dtype)
{
    return rf_onnx_cast_to(n->file, value, dtype);
}

rf_int_list rf_onnx_input_ints(rf_onnx_node *n, size_t index)
{
    const rf_tensor *tensor = rf_edge_tensor(n->source->in[index]);
    size_t count = tensor->data ? rf_tensor_count(tensor) : 0;
    int64_t *items = rf_pool_alloc(&n->file->pool, count, sizeof *items);
    rf_failure_keep(&n->file->failure, items ? RF_OK : RF_ERR_MEMORY);
    if (!tensor->data)
        rf_onnx_refuse(n, "its axes, bounds and sizes to be constants");
    for (size_t i = 0; items && i < count; i++)
        items[i] = rf_tensor_int(tensor, i);
    return (rf_int_list){ items, items ? count : 0 };
}

const char *rf_onnx_input_int64(rf_onnx_node *n, size_t index)
{
    const rf_tensor *tensor = rf_edge_tensor(n->source->in[index]);
    if (tensor->dtype == RF_INT64)
        return rf_onnx_input(n, index);
    if (!tensor->data || tensor->shape.rank != 1)
        return rf_onnx_cast(n, rf_onnx_input(n, index), RF_INT64);
    rf_int_list items = rf_onnx_input_ints(n, index);
    return rf_onnx_ints(n->file, items.at, items.count);
}

bool rf_onnx_input_is_empty(const rf_onnx_node *n, size_t index)
{
    rf_shape shape = rf_edge_tensor(n->source->in[index])->shape;
    return shape.rank > 0 && rf_shape_product(shape, 0, shape.rank) == 0;
}
