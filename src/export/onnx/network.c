/* The ONNX forms of products, windows, softmax and reductions. */
#include <math.h>
#include <string.h>

#include "export/onnx/rules.h"
#include "ops/nn/image/window.h"

static rf_dtype dtype_of(const rf_onnx_node *n)
{
    return rf_edge_tensor(n->source->in[0])->dtype;
}

static bool has_floats(const rf_onnx_node *n)
{
    return rf_dtype_in(dtype_of(n), RF_FLOATS);
}

static bool may_be_nan(const rf_onnx_node *n)
{
    return has_floats(n) && n->may_be_nan[n->source->in[0].node->id];
}

static const char *number(rf_onnx_node *n, double value)
{
    return rf_onnx_scalar(n->file, dtype_of(n), value);
}

/* ---- Products ---- */

static const char *factor(rf_onnx_node *n, size_t index, const char *flag, const char *batch_flag)
{
    const rf_attr *attrs = n->source->attrs;
    const char *value = rf_onnx_input(n, index);
    if (!rf_attrs_int(attrs, flag, rf_attrs_int(attrs, batch_flag, false)))
        return value;
    int rank = rf_edge_tensor(n->source->in[index])->shape.rank;
    if (rank == RF_UNKNOWN)
        return rf_onnx_refuse(n, "the rank of a transposed factor");
    int64_t order[RF_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return rf_onnx_add_node(n->file, "Transpose", &value, 1,
                            RF_ATTRS(RF_ATTR_INTS("perm", order, (size_t)rank)));
}

static const char *product(rf_onnx_node *n)
{
    if (rf_onnx_input_is_empty(n, 0)) /* ONNX Runtime would leave the result unwritten */
        return rf_onnx_refuse(n, "factors that are not empty");
    const char *left = factor(n, 0, "transpose_a", "adj_x");
    return RF_ONNX_OP(n, "MatMul", left, factor(n, 1, "transpose_b", "adj_y"));
}

/* ---- Windows ---- */

/* The height's and the width's, from a list with one for each of N, H, W and C. */
static rf_attr spatial(const char *name, rf_int_list list)
{
    return (rf_attr)RF_ATTR_INTS(name, list.at + 1, 2);
}

static int64_t padding_after(const rf_window_axis *axis)
{
    int64_t end = (axis->out - 1) * axis->stride + rf_window_extent(axis) - axis->before;
    return RF_MAX(end - axis->in, 0);
}

/* ONNX Runtime refuses to pad for dilations, and crops where the stride passes the window. */
static bool runtimes_can_pad(const rf_window_axis *axis)
{
    return axis->dilation == 1 && axis->stride <= axis->taps;
}

/* Numbers where the images' size is known. */
static rf_attr padding_of(rf_onnx_node *n, const int64_t taps[2], int64_t pads[4])
{
    const rf_window_attrs *attrs = n->source->parsed;
    rf_shape images = rf_edge_tensor(n->source->in[0])->shape;
    rf_window w;
    if (images.rank != 4 || rf_window_place(attrs, images, taps[0], taps[1], &w) != RF_OK) {
        rf_onnx_refuse(n, "images that are known to have four axes");
    } else if (strcmp(attrs->padding, "EXPLICIT") == 0) {
        for (size_t i = 0; i < 4; i++)
            pads[i] = attrs->explicit_paddings.at[2 + i % 2 * 2 + i / 2];
    } else if (strcmp(attrs->padding, "SAME") == 0) {
        if (w.y.out == RF_UNKNOWN || w.x.out == RF_UNKNOWN) {
            if (!runtimes_can_pad(&w.y) || !runtimes_can_pad(&w.x))
                rf_onnx_refuse(n, "the size of images under windows that leave gaps");
            return (rf_attr)RF_ATTR_STRING("auto_pad", "SAME_UPPER");
        }
        pads[0] = w.y.before;
        pads[1] = w.x.before;
        pads[2] = padding_after(&w.y);
        pads[3] = padding_after(&w.x);
    }
    return (rf_attr)RF_ATTR_INTS("pads", pads, 4);
}

/* `filter` is [height, width, channels of a group, outputs]. */
static const char *convolve(rf_onnx_node *n, rf_shape filter, int64_t groups)
{
    if (!rf_shape_is_known(filter))
        return rf_onnx_refuse(n, "the shape of the filter");
    const rf_window_attrs *attrs = n->source->parsed;
    int64_t pads[4] = { 0 };
    n->layout = RF_CHANNELS_FIRST;
    const char *in[] = { rf_onnx_input_in(n, 0, n->layout), NULL };
    in[1] = rf_onnx_input_transposed(n, 1, filter, (int64_t[]){ 3, 2, 0, 1 });
    return rf_onnx_add_node(
        n->file, "Conv", in, RF_LENGTH(in),
        RF_ATTRS(RF_ATTR_INTS("kernel_shape", filter.dims, 2), spatial("strides", attrs->strides),
                 spatial("dilations", attrs->dilations), padding_of(n, filter.dims, pads),
                 RF_ATTR_INT("group", groups)));
}

static const char *convolution(rf_onnx_node *n)
{
    rf_shape images = rf_edge_tensor(n->source->in[0])->shape;
    rf_shape filter = rf_edge_tensor(n->source->in[1])->shape;
    bool is_grouped = images.rank == 4 && filter.dims[2] > 0 && images.dims[3] > filter.dims[2];
    return convolve(n, filter, is_grouped ? images.dims[3] / filter.dims[2] : 1);
}

static const char *depthwise_convolution(rf_onnx_node *n)
{
    rf_shape filter = rf_edge_tensor(n->source->in[1])->shape;
    int64_t groups = filter.dims[2];
    if (rf_shape_is_known(filter))
        filter = RF_SHAPE(filter.dims[0], filter.dims[1], 1, groups * filter.dims[3]);
    return convolve(n, filter, groups);
}

/* Its filter is [height, width, outputs, inputs]. What no window reaches is `output_padding`. */
static const char *transposed_convolution(rf_onnx_node *n)
{
    const rf_window_attrs *attrs = n->source->parsed;
    rf_shape result = n->source->out[0].shape, filter = rf_edge_tensor(n->source->in[1])->shape;
    rf_window w;
    if (n->source->out[0].dtype != RF_FLOAT32)
        return rf_onnx_refuse(n, "float32 here");
    if (!rf_shape_is_known(filter) || !rf_shape_is_known(rf_shape_with_rows(result, 1)) ||
        result.dims[3] != filter.dims[2] ||
        rf_window_place(attrs, result, filter.dims[0], filter.dims[1], &w) != RF_OK)
        return rf_onnx_refuse(n, "the size of the result, and a filter without groups");
    int64_t pads[4], unreached[2];
    for (size_t i = 0; i < 2; i++) {
        const rf_window_axis *axis = i ? &w.x : &w.y;
        pads[i] = axis->before;
        pads[2 + i] = padding_after(axis);
        unreached[i] =
            RF_MAX(axis->in - 1 - rf_window_source(axis, axis->out - 1, axis->taps - 1), 0);
    }
    n->layout = RF_CHANNELS_FIRST;
    const char *in[] = { rf_onnx_input_in(n, 2, n->layout), NULL };
    in[1] = rf_onnx_input_transposed(n, 1, filter, (int64_t[]){ 3, 2, 0, 1 });
    return rf_onnx_add_node(
        n->file, "ConvTranspose", in, RF_LENGTH(in),
        RF_ATTRS(RF_ATTR_INTS("kernel_shape", filter.dims, 2), spatial("strides", attrs->strides),
                 spatial("dilations", attrs->dilations), RF_ATTR_INTS("pads", pads, 4),
                 RF_ATTR_INTS("output_padding", unreached, 2)));
}

/* In ONNX too, padding does not count toward a mean. */
static const char *pool(rf_onnx_node *n, const char *images)
{
    const rf_window_attrs *attrs = n->source->parsed;
    if (attrs->ksize.at[0] != 1 || attrs->ksize.at[3] != 1)
        return rf_onnx_refuse(n, "a window over height and width alone");
    int64_t pads[4] = { 0 };
    return rf_onnx_add_node(n->file, n->op, &images, 1,
                            RF_ATTRS(spatial("kernel_shape", attrs->ksize),
                                     spatial("strides", attrs->strides),
                                     padding_of(n, attrs->ksize.at + 1, pads)));
}

static const char *pooling(rf_onnx_node *n)
{
    n->layout = RF_CHANNELS_FIRST;
    return pool(n, rf_onnx_input_in(n, 0, n->layout));
}

/* For each window of max pooling, whether the condition holds for some pixel. */
static const char *any_in_window(rf_onnx_node *n, const char *condition)
{
    return rf_onnx_cast(n, pool(n, rf_onnx_cast(n, condition, RF_FLOAT32)), RF_BOOL);
}

/* ONNX Runtime passes over NaNs, and gives the least finite number for a window of -inf. */
static const char *max_pooling(rf_onnx_node *n)
{
    const char *maxima = pooling(n);
    if (!may_be_nan(n))
        return maxima;
    const char *x = rf_onnx_input_in(n, 0, n->layout), *least = number(n, -INFINITY);
    const char *has_more = any_in_window(n, RF_ONNX_OP(n, "Greater", x, least));
    const char *has_nan = any_in_window(n, RF_ONNX_OP(n, "IsNaN", x));
    maxima = RF_ONNX_OP(n, "Where", has_more, maxima, least);
    return RF_ONNX_OP(n, "Where", has_nan, number(n, NAN), maxima);
}

/* ---- Along axes ---- */

static const char *softmax(rf_onnx_node *n)
{
    return RF_ONNX_OP(n, n->op, rf_onnx_input(n, 0));
}

/* In float64, ONNX Runtime takes the logarithm of a sum that is NaN for a number. */
static const char *log_softmax(rf_onnx_node *n)
{
    const char *y = softmax(n);
    if (!may_be_nan(n) || dtype_of(n) != RF_FLOAT64)
        return y;
    const char *shares = RF_ONNX_OP(n, "Softmax", rf_onnx_input(n, 0));
    return RF_ONNX_OP(n, "Where", RF_ONNX_OP(n, "IsNaN", shares), shares, y);
}

static const char *reduce(rf_onnx_node *n, const char *op, const char *x, bool keeps_axes)
{
    rf_int_list given = rf_onnx_input_ints(n, 1);
    int rank = rf_edge_tensor(n->source->in[0])->shape.rank;
    int64_t axes[RF_MAX_RANK];
    size_t count = RF_MIN(given.count, RF_MAX_RANK);
    for (size_t i = 0; i < count; i++) /* ONNX Runtime ignores negative axes of an empty tensor */
        axes[i] = given.at[i] + (given.at[i] < 0 && rank != RF_UNKNOWN ? rank : 0);
    return count ? rf_onnx_add_node(n->file, op, RF_NAMES(x, rf_onnx_ints(n->file, axes, count)),
                                    RF_ATTRS(RF_ATTR_INT("keepdims", keeps_axes)))
                 : x;
}

static const char *reduce_like_node(rf_onnx_node *n, const char *op, const char *x)
{
    return reduce(n, op, x, rf_attrs_int(n->source->attrs, "keep_dims", false));
}

static const char *reduction(rf_onnx_node *n)
{
    return reduce_like_node(n, n->op, rf_onnx_input(n, 0));
}

/* In operator set 18 no reduction takes bools, so the true ones are counted. */
static const char *any(rf_onnx_node *n)
{
    const char *ones = rf_onnx_cast(n, rf_onnx_input(n, 0), RF_FLOAT32);
    return rf_onnx_cast(n, reduce_like_node(n, "ReduceSum", ones), RF_BOOL);
}

/* ONNX Runtime's mean of nothing is 0. */
static const char *mean(rf_onnx_node *n)
{
    if (!has_floats(n) || !rf_onnx_input_is_empty(n, 0))
        return reduction(n);
    const char *zeros = reduce_like_node(n, "ReduceSum", rf_onnx_input(n, 0));
    return RF_ONNX_OP(n, "Div", zeros, zeros);
}

/* ONNX Runtime's ReduceMax and ReduceMin compare some int64 by their low halves. Its ArgMax and
 * ArgMin are right, so the extremes are picked out, one axis after another. */
static const char *pick_extreme(rf_onnx_node *n)
{
    rf_int_list axes = rf_onnx_input_ints(n, 1);
    const char *x = rf_onnx_input(n, 0), *op = strcmp(n->op, "ReduceMax") ? "ArgMin" : "ArgMax";
    for (size_t i = 0; i < axes.count; i++) {
        const rf_attr *axis = RF_ATTRS(RF_ATTR_INT("axis", axes.at[i]));
        const char *found = rf_onnx_add_node(n->file, op, &x, 1, axis);
        x = rf_onnx_add_node(n->file, "GatherElements", RF_NAMES(x, found), axis);
    }
    if (!axes.count || rf_attrs_int(n->source->attrs, "keep_dims", false))
        return x;
    return RF_ONNX_OP(n, "Squeeze", x, rf_onnx_ints(n->file, axes.at, axes.count));
}

/* A NaN wins, so the sum of the NaNs, which is otherwise 0, is added to the extreme. */
static const char *extreme(rf_onnx_node *n)
{
    if (!has_floats(n) && rf_onnx_input_is_empty(n, 0)) /* ONNX Runtime would give 0 */
        return rf_onnx_refuse(n, "a tensor of integers that is not empty");
    if (dtype_of(n) == RF_INT64)
        return pick_extreme(n);
    const char *found = reduction(n), *x = rf_onnx_input(n, 0);
    if (!may_be_nan(n))
        return found;
    const char *is_nan = RF_ONNX_OP(n, "IsNaN", x);
    const char *nans = RF_ONNX_OP(n, "Where", is_nan, x, number(n, 0));
    return RF_ONNX_OP(n, "Add", found, reduce_like_node(n, "ReduceSum", nans));
}

/* NaNs are passed over: the first element that equals the extreme of the others is found. */
static const char *position(rf_onnx_node *n)
{
    rf_int_list axis = rf_onnx_input_ints(n, 1);
    if (!axis.count)
        return "";
    const char *x = rf_onnx_input(n, 0), *op = n->op;
    if (may_be_nan(n)) {
        bool largest = strcmp(op, "ArgMax") == 0;
        const char *is_nan = RF_ONNX_OP(n, "IsNaN", x);
        const char *others =
            RF_ONNX_OP(n, "Where", is_nan, number(n, largest ? -INFINITY : INFINITY), x);
        const char *best = reduce(n, largest ? "ReduceMax" : "ReduceMin", others, true);
        x = rf_onnx_cast(n, RF_ONNX_OP(n, "Equal", x, best), RF_INT32);
        op = "ArgMax";
    }
    const char *found =
        rf_onnx_add_node(n->file, op, &x, 1,
                         RF_ATTRS(RF_ATTR_INT("axis", axis.at[0]), RF_ATTR_INT("keepdims", false)));
    return rf_onnx_cast(n, found, n->source->out[0].dtype);
}

const rf_onnx_rule rf_onnx_network_rules[] = {
    { "MatMul", NULL, product },
    { "BatchMatMul", NULL, product },
    { "BatchMatMulV2", NULL, product },
    { "Conv2D", NULL, convolution },
    { "DepthwiseConv2dNative", NULL, depthwise_convolution },
    { "Conv2DBackpropInput", NULL, transposed_convolution },
    { "RfRecurrentLayer", NULL, rf_onnx_recurrent_layer },
    { "MaxPool", "MaxPool", max_pooling },
    { "AvgPool", "AveragePool", pooling },
    { "Softmax", "Softmax", softmax },
    { "LogSoftmax", "LogSoftmax", log_softmax },
    { "Sum", "ReduceSum", reduction },
    { "Mean", "ReduceMean", mean },
    { "Prod", "ReduceProd", reduction },
    { "Max", "ReduceMax", extreme },
    { "Min", "ReduceMin", extreme },
    { "Any", NULL, any },
    { "ArgMax", "ArgMax", position },
    { "ArgMin", "ArgMin", position },
    { 0 },
};
