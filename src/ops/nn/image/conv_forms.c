/* Convolutions that are other uses of Conv2D's ops: along a sequence, and transposed. */
#include "ops/nn/image/conv.h"
#include "ops/shape.h"

/* The sequence is an image of one row. */
rf_value rf_conv1d(rf_graph *g, rf_value x, rf_value filter, const rf_window_options *options)
{
    rf_window_options o;
    rf_status status = rf_options_read(options, &o, sizeof o);
    if (status == RF_OK && (o.strides[1] || o.dilations[1] || o.before[1] || o.after[1]))
        status = rf_error(RF_ERR_ARGUMENT, "it takes only the first number of each pair");
    for (int i = 0; status == RF_OK && i < 2; i++)
        if (!rf_shape_merge(rf_value_shape(i ? filter : x), rf_shape_of_rank(3), NULL))
            status = rf_error(RF_ERR_SHAPE, "%s has shape %s, expected 3 axes", i ? "filter" : "x",
                              rf_shape_text(rf_value_shape(i ? filter : x)).text);
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "conv1d"));
    const rf_window_options across = {
        .struct_size = sizeof across,
        .strides = { 1, o.strides[0] },
        .dilations = { 1, o.dilations[0] },
        .before = { 0, o.before[0] },
        .after = { 0, o.after[0] },
        .padding = o.padding,
    };
    rf_value row = rf_expand_dims(g, x, 1);
    return rf_squeeze(g, rf_conv2d(g, row, rf_expand_dims(g, filter, 0), &across), RF_INTS(1));
}

/* An int64 vector of one element, which is a constant if the length is known. */
static rf_value length_of(rf_graph *g, rf_value x, int axis)
{
    int64_t length = rf_value_shape(x).dims[axis];
    return length == RF_UNKNOWN ? rf_slice(g, rf_shape_of(g, x), RF_INTS(axis), RF_INTS(1))
                                : rf_shape_constant(g, RF_SHAPE(length));
}

static rf_value transposed_length(rf_graph *g, rf_value in, rf_value taps,
                                  const rf_window_options *o, int axis)
{
    double stride = (double)RF_MAX(o->strides[axis], 1);
    double dilation = (double)RF_MAX(o->dilations[axis], 1);
    if (o->padding == RF_PAD_SAME)
        return rf_scale(g, in, stride);
    rf_value extent = rf_shift(g, rf_scale(g, rf_shift(g, taps, -1), dilation), 1);
    extent = o->padding == RF_PAD_VALID
                 ? rf_maximum(g, extent, rf_scalar(g, RF_INT64, stride))
                 : rf_shift(g, extent, -(double)o->before[axis] - (double)o->after[axis]);
    return rf_add(g, rf_scale(g, rf_shift(g, in, -1), stride), extent);
}

rf_value rf_conv2d_transpose(rf_graph *g, rf_value images, rf_value filter,
                             const rf_window_options *options)
{
    rf_window_options o;
    rf_status status = rf_options_read(options, &o, sizeof o);
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "conv2d_transpose"));
    images = rf_ensure_images(g, images);
    filter = rf_ensure_images(g, filter);
    rf_value lengths[2];
    for (int axis = 0; axis < 2; axis++) {
        rf_value in = length_of(g, images, 1 + axis);
        lengths[axis] = transposed_length(g, in, length_of(g, filter, axis), &o, axis);
    }
    rf_value sizes = rf_cast(g, rf_concat(g, lengths, 2, 0), RF_INT32);
    return rf_window_op(g, rf_op_conv2d(RF_CONV_X), RF_LIST(sizes, filter, images), NULL, options);
}
