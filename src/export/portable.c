#include "export/portable.h"

#include <string.h>

#include "ops/nn/image/window.h"
#include "ops/shape.h"

#define NARROW_INTEGERS (RF_INTEGERS & ~RF_INDICES)

static rf_value result_of(const rf_copy *copy, const rf_node *old)
{
    return copy->outputs[old->id][0];
}

/* ---- Dtypes ---- */

/* Other runtimes leave a NaN or a float beyond the integer's range undefined, so none reaches the
 * cast. An upper limit that rounds is rounded up, which keeps the comparison right. */
static rf_value saturating_cast(rf_graph *g, rf_value x, rf_dtype to)
{
    rf_dtype from = rf_value_dtype(x), wide = to == RF_INT64 ? to : RF_INT32;
    size_t bits = 8 * rf_dtype_size(to) - (to != RF_UINT8);
    int64_t high = (int64_t)((UINT64_C(1) << bits) - 1), low = to == RF_UINT8 ? 0 : -high - 1;
    rf_value zero = rf_scalar(g, from, 0), least = rf_scalar(g, from, (double)low);
    rf_value most = rf_scalar(g, from, (double)high);
    rf_value is_above = rf_greater_equal(g, x, most), is_below = rf_less(g, x, least);
    x = rf_select(g, rf_less(g, x, most), x, zero);
    x = rf_cast(g, rf_select(g, is_below, least, x), wide);
    rf_value limit = rf_cast(g, rf_constant(g, rf_tensor_view(RF_INT64, RF_SCALAR, &high)), wide);
    x = rf_select(g, is_above, limit, x);
    return wide == to ? x : rf_cast(g, x, to);
}

/* Few kernels take bools, or integers of 8 or 16 bits. In 32 bits the low bits come out the same.
 * A mean's sum must not wrap, as ours does not. */
static rf_dtype working_dtype(const rf_node *node, rf_dtype dtype)
{
    if (RF_NODE_OP_IS(node, "Mean") && rf_dtype_in(dtype, RF_INTEGERS))
        return RF_INT64;
    bool takes_bools =
        RF_NODE_OP_IS(node, "ArgMax", "ArgMin", "Select", "SelectV2", "Pad", "PadV2");
    bool computes = RF_NODE_OP_IS(
        node, "Abs", "Add", "AddN", "AddV2", "BatchMatMul", "BatchMatMulV2", "BiasAdd", "Cumprod",
        "Cumsum", "Div", "Equal", "FloorDiv", "FloorMod", "Greater", "GreaterEqual", "Less",
        "LessEqual", "MatMul", "Maximum", "Minimum", "Mod", "Mul", "Neg", "NotEqual", "Pow", "Prod",
        "Relu", "Relu6", "Sign", "Square", "SquaredDifference", "Sub", "Sum", "TruncateDiv");
    bool is_narrow = rf_dtype_in(dtype, NARROW_INTEGERS);
    return (takes_bools && dtype == RF_BOOL) || ((takes_bools || computes) && is_narrow) ? RF_INT32
                                                                                         : dtype;
}

static rf_status copy_widened(rf_copy *copy, const rf_node *old, rf_value *in)
{
    rf_graph *g = copy->to;
    rf_dtype wide = 0;
    for (size_t i = 0; i < old->n_in; i++) {
        const char *type = rf_op_def_input(old->def, old->n_in, i)->type;
        rf_dtype dtype = rf_value_dtype(in[i]);
        if (type && strcmp(type, "T") == 0 && working_dtype(old, dtype) != dtype) {
            wide = working_dtype(old, dtype);
            RF_WITH (rf_scope_name(g, old->name))
                in[i] = rf_cast(g, in[i], wide);
        }
    }
    if (!wide)
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    RF_TRY(rf_copy_node(copy, old, in, old->n_in, RF_ATTRS(RF_ATTR_TYPE("T", wide))));
    if (rf_value_dtype(result_of(copy, old)) != old->out[0].dtype)
        RF_WITH (rf_scope_name(g, old->name))
            rf_copy_set(copy, old, 0, rf_cast(g, result_of(copy, old), old->out[0].dtype));
    return RF_OK;
}

/* ---- Layouts ---- */

/* A list with `per_axis` numbers for each axis, in the order of NHWC. */
static rf_attr channels_last_list(const char *name, rf_int_list list, size_t per_axis,
                                  const rf_window_attrs *attrs, int64_t moved[8])
{
    for (size_t i = 0; i < list.count; i++)
        moved[i] = list.at[rf_window_position(attrs, i / per_axis) * per_axis + i % per_axis];
    return (rf_attr)RF_ATTR_INTS(name, moved, list.count);
}

/* TensorFlow's CPU kernels slide windows over NHWC alone, and its depthwise one takes neither
 * dilations nor unequal strides, as a grouped convolution does. */
static rf_status copy_window(rf_copy *copy, const rf_node *old, rf_value *in)
{
    rf_graph *g = copy->to;
    const rf_window_attrs *given = old->parsed;
    bool is_transposed = rf_channels_come_first(given->data_format);
    bool is_pooling = given->ksize.count > 0;
    int64_t strides[8] = { 0 }, sizes[8] = { 0 }, paddings[8] = { 0 };
    rf_attr attrs[] = {
        RF_ATTR_STRING("data_format", "NHWC"),
        RF_ATTR_STRING("padding", given->padding),
        channels_last_list("strides", given->strides, 1, given, strides),
        is_pooling ? channels_last_list("ksize", given->ksize, 1, given, sizes)
                   : channels_last_list("dilations", given->dilations, 1, given, sizes),
        given->explicit_paddings.count
            ? channels_last_list("explicit_paddings", given->explicit_paddings, 2, given, paddings)
            : (rf_attr){ 0 },
        { 0 },
    };
    rf_shape filter = is_pooling ? RF_SCALAR : rf_value_shape(in[1]);
    bool is_grouped = RF_NODE_OP_IS(old, "DepthwiseConv2dNative") && rf_shape_is_known(filter) &&
                      (strides[1] != strides[2] || sizes[1] > 1 || sizes[2] > 1);
    if (!is_transposed && !is_grouped)
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    RF_WITH (rf_scope_name(g, old->name)) {
        if (is_transposed)
            in[0] = rf_transpose(g, in[0], RF_INTS(0, 2, 3, 1));
        if (is_grouped)
            in[1] = rf_reshape(
                g, in[1],
                RF_SHAPE(filter.dims[0], filter.dims[1], 1, filter.dims[2] * filter.dims[3]));
        const rf_op_def *def = is_grouped ? rf_op_def_find("Conv2D") : old->def;
        rf_value y = rf_graph_add(g, def, NULL, in, old->n_in, attrs);
        rf_copy_set(copy, old, 0, is_transposed ? rf_transpose(g, y, RF_INTS(0, 3, 1, 2)) : y);
    }
    return RF_OK;
}

/* Puts `dilation - 1` zeros between the taps along one axis of a filter. */
static rf_value dilate(rf_graph *g, rf_value filter, int axis, int64_t dilation)
{
    rf_shape shape = rf_value_shape(filter);
    rf_ints gaps = RF_INTS(0, 0, 0, 0, 0), size = RF_INTS(-1, -1, -1, -1);
    gaps.at[axis + 1] = dilation - 1;
    size.at[axis] = (shape.dims[axis] - 1) * dilation + 1;
    shape.dims[axis] *= dilation;
    filter = rf_pad(g, rf_expand_dims(g, filter, axis + 1), RF_INTS(0, 0, 0, 0, 0), gaps);
    return rf_slice(g, rf_reshape(g, filter, shape), RF_INTS(0, 0, 0, 0), size);
}

/* TensorFlow's own CPU kernel takes no dilations. */
static rf_status copy_transposed_convolution(rf_copy *copy, const rf_node *old, rf_value *in)
{
    static const int64_t none[] = { 1, 1, 1, 1 };
    const rf_window_attrs *given = old->parsed;
    RF_WITH (rf_scope_name(copy->to, old->name)) {
        for (int axis = 0; axis < 2; axis++) {
            int64_t dilation = given->dilations.at[rf_window_position(given, (size_t)axis + 1)];
            in[1] = dilation > 1 ? dilate(copy->to, in[1], axis, dilation) : in[1];
        }
    }
    return rf_copy_node(copy, old, in, old->n_in, RF_ATTRS(RF_ATTR_INTS("dilations", none, 4)));
}

rf_value rf_along_channels(rf_graph *g, const rf_node *node, rf_value vector)
{
    const char *format = rf_attrs_find(node->attrs, "data_format")->as.string;
    if (!rf_channels_come_first(format))
        return vector;
    rf_shape shape = { .rank = node->out[0].shape.rank - 1, .dims = { -1 } };
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] = 1;
    return rf_reshape(g, vector, shape);
}

/* Neither runtime counts a transposition's axes from the end. */
static rf_value order_from_start(rf_graph *g, const rf_tensor *given)
{
    rf_ints order = { .count = (int)rf_tensor_count(given) };
    for (int i = 0; i < order.count; i++)
        order.at[i] = (rf_tensor_int(given, (size_t)i) + order.count) % order.count;
    return rf_cast(g, rf_ints_constant(g, order, "perm"), given->dtype);
}

/* ---- Choosing ---- */

static bool is_channels_first_bias(const rf_node *node)
{
    return RF_NODE_OP_IS(node, "BiasAdd") && node->out[0].shape.rank != RF_UNKNOWN &&
           rf_channels_come_first(rf_attrs_find(node->attrs, "data_format")->as.string);
}

/* TensorFlow would fuse a BiasAdd into such a convolution, and then refuse to run that. */
static bool is_grouped_convolution(const rf_graph *g, rf_value x)
{
    const rf_node *node = g->nodes.at[x.node];
    if (!RF_NODE_OP_IS(node, "Conv2D"))
        return false;
    rf_shape images = rf_edge_tensor(node->in[0])->shape,
             filter = rf_edge_tensor(node->in[1])->shape;
    return images.rank == 4 && filter.rank == 4 && images.dims[3] != filter.dims[2];
}

rf_status rf_copy_portably(rf_copy *copy, const rf_node *old, rf_value *in)
{
    rf_graph *g = copy->to;
    bool makes_integers = old->n_out && rf_dtype_in(old->out[0].dtype, RF_INTEGERS);
    if (RF_NODE_OP_IS(old, "Round") && makes_integers) { /* TensorFlow's kernel gives 0 */
        rf_copy_set(copy, old, 0, in[0]);
        return RF_OK;
    }
    if (RF_NODE_OP_IS(old, "Cast") && makes_integers &&
        rf_dtype_in(rf_value_dtype(in[0]), RF_FLOATS)) {
        RF_WITH (rf_scope_name(g, old->name))
            rf_copy_set(copy, old, 0, saturating_cast(g, in[0], old->out[0].dtype));
        return RF_OK;
    }
    if (is_channels_first_bias(old) ||
        (RF_NODE_OP_IS(old, "BiasAdd") && is_grouped_convolution(g, in[0]))) {
        RF_WITH (rf_scope_name(g, old->name))
            rf_copy_set(copy, old, 0, rf_add(g, in[0], rf_along_channels(g, old, in[1])));
        return RF_OK;
    }
    if (RF_NODE_OP_IS(old, "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"))
        return copy_window(copy, old, in);
    if (RF_NODE_OP_IS(old, "Conv2DBackpropInput") && rf_shape_is_known(rf_value_shape(in[1])))
        return copy_transposed_convolution(copy, old, in);
    if (RF_NODE_OP_IS(old, "Transpose") && rf_edge_tensor(old->in[1])->data)
        RF_WITH (rf_scope_name(g, old->name))
            in[1] = order_from_start(g, rf_edge_tensor(old->in[1]));
    return copy_widened(copy, old, in);
}
