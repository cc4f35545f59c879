/* The ONNX forms of products, windows, softmax and reductions. */
#include <string.h>

#include "export/onnx/rules.h"
#include "ops/nn/window.h"

/* ---- Products ---- */

static const char *factor(rf_onnx_step *s, size_t index, const char *flag, const char *batch_flag)
{
    const rf_attr *attrs = s->node->attrs;
    const char *value = rf_onnx_input(s, index);
    if (!rf_attrs_int(attrs, flag, rf_attrs_int(attrs, batch_flag, false)))
        return value;
    int rank = rf_edge_tensor(s->node->in[index])->shape.rank;
    if (rank == RF_UNKNOWN)
        return rf_onnx_refuse(s, "the rank of a transposed factor");
    int64_t order[RF_MAX_RANK];
    for (int i = 0; i < rank; i++)
        order[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return rf_onnx_node(s->file, "Transpose", &value, 1,
                        RF_ATTRS(RF_ATTR_INTS("perm", order, (size_t)rank)));
}

static const char *product(rf_onnx_step *s)
{
    const char *left = factor(s, 0, "transpose_a", "adj_x");
    return RF_ONNX_OP(s, "MatMul", left, factor(s, 1, "transpose_b", "adj_y"));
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

/* Numbers where the images' size is known, since not every runtime pads dilated windows itself. */
static rf_attr padding_of(rf_onnx_step *s, const int64_t taps[2], int64_t pads[4])
{
    const rf_window_attrs *attrs = s->node->parsed;
    rf_shape images = rf_edge_tensor(s->node->in[0])->shape;
    rf_window w;
    if (images.rank != 4 || rf_window_place(attrs, images, taps[0], taps[1], &w) != RF_OK) {
        rf_onnx_refuse(s, "images that are known to have four axes");
    } else if (strcmp(attrs->padding, "EXPLICIT") == 0) {
        for (size_t i = 0; i < 4; i++)
            pads[i] = attrs->explicit_paddings.at[2 + i % 2 * 2 + i / 2];
    } else if (strcmp(attrs->padding, "SAME") == 0) {
        if (w.y.out == RF_UNKNOWN || w.x.out == RF_UNKNOWN)
            return (rf_attr)RF_ATTR_STRING("auto_pad", "SAME_UPPER");
        pads[0] = w.y.before;
        pads[1] = w.x.before;
        pads[2] = padding_after(&w.y);
        pads[3] = padding_after(&w.x);
    }
    return (rf_attr)RF_ATTR_INTS("pads", pads, 4);
}

/* `filter` is [height, width, channels of a group, outputs]. */
static const char *convolve(rf_onnx_step *s, rf_shape filter, int64_t groups)
{
    if (!rf_shape_is_known(filter))
        return rf_onnx_refuse(s, "the shape of the filter");
    const rf_window_attrs *attrs = s->node->parsed;
    int64_t pads[4] = { 0 };
    s->layout = RF_CHANNELS_FIRST;
    const char *in[] = { rf_onnx_input_in(s, 0, s->layout), NULL };
    in[1] = rf_onnx_input_transposed(s, 1, filter, (int64_t[]){ 3, 2, 0, 1 });
    return rf_onnx_node(s->file, "Conv", in, RF_LENGTH(in),
                        RF_ATTRS(RF_ATTR_INTS("kernel_shape", filter.dims, 2),
                                 spatial("strides", attrs->strides),
                                 spatial("dilations", attrs->dilations),
                                 padding_of(s, filter.dims, pads), RF_ATTR_INT("group", groups)));
}

static const char *convolution(rf_onnx_step *s)
{
    rf_shape images = rf_edge_tensor(s->node->in[0])->shape;
    rf_shape filter = rf_edge_tensor(s->node->in[1])->shape;
    bool is_grouped = images.rank == 4 && filter.dims[2] > 0 && images.dims[3] > filter.dims[2];
    return convolve(s, filter, is_grouped ? images.dims[3] / filter.dims[2] : 1);
}

static const char *depthwise_convolution(rf_onnx_step *s)
{
    rf_shape filter = rf_edge_tensor(s->node->in[1])->shape;
    int64_t groups = filter.dims[2];
    if (rf_shape_is_known(filter))
        filter = RF_SHAPE(filter.dims[0], filter.dims[1], 1, groups * filter.dims[3]);
    return convolve(s, filter, groups);
}

/* In ONNX too, padding does not count toward a mean. */
static const char *pooling(rf_onnx_step *s)
{
    const rf_window_attrs *attrs = s->node->parsed;
    if (attrs->ksize.at[0] != 1 || attrs->ksize.at[3] != 1)
        return rf_onnx_refuse(s, "a window over height and width alone");
    int64_t pads[4] = { 0 };
    s->layout = RF_CHANNELS_FIRST;
    const char *images = rf_onnx_input_in(s, 0, s->layout);
    return rf_onnx_node(s->file, s->op, &images, 1,
                        RF_ATTRS(spatial("kernel_shape", attrs->ksize),
                                 spatial("strides", attrs->strides),
                                 padding_of(s, attrs->ksize.at + 1, pads)));
}

/* ---- Along axes ---- */

static const char *along_last_axis(rf_onnx_step *s)
{
    return RF_ONNX_OP(s, s->op, rf_onnx_input(s, 0));
}

static const char *reduction(rf_onnx_step *s)
{
    rf_int_list axes = rf_onnx_input_ints(s, 1);
    const char *x = rf_onnx_input(s, 0);
    return rf_onnx_node(
        s->file, s->op, RF_NAMES(x, rf_onnx_ints(s->file, axes.at, axes.count)),
        RF_ATTRS(RF_ATTR_INT("keepdims", rf_attrs_int(s->node->attrs, "keep_dims", false)),
                 RF_ATTR_INT("noop_with_empty_axes", true)));
}

static const char *position(rf_onnx_step *s)
{
    rf_int_list axis = rf_onnx_input_ints(s, 1);
    if (!axis.count)
        return "";
    const char *found =
        rf_onnx_node(s->file, s->op, RF_NAMES(rf_onnx_input(s, 0)),
                     RF_ATTRS(RF_ATTR_INT("axis", axis.at[0]), RF_ATTR_INT("keepdims", false)));
    return rf_onnx_cast(s, found, s->node->out[0].dtype);
}

const rf_onnx_rule rf_onnx_network_rules[] = {
    { "MatMul", NULL, product },
    { "BatchMatMul", NULL, product },
    { "BatchMatMulV2", NULL, product },
    { "Conv2D", NULL, convolution },
    { "DepthwiseConv2dNative", NULL, depthwise_convolution },
    { "MaxPool", "MaxPool", pooling },
    { "AvgPool", "AveragePool", pooling },
    { "Softmax", "Softmax", along_last_axis },
    { "LogSoftmax", "LogSoftmax", along_last_axis },
    { "Sum", "ReduceSum", reduction },
    { "Mean", "ReduceMean", reduction },
    { "Prod", "ReduceProd", reduction },
    { "Max", "ReduceMax", reduction },
    { "Min", "ReduceMin", reduction },
    { "ArgMax", "ArgMax", position },
    { "ArgMin", "ArgMin", position },
    { 0 },
};
