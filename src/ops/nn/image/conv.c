/* Conv2D and its two backprops. Each takes (x, filter, y), with the one that it makes left out or
 * replaced by its sizes. All three are linear in both operands, and so are each other's gradients.
 *
 * A filter with fewer channels than the images splits them into sets, each with its own filters.
 * DepthwiseConv2dNative's [h, w, channels, n] has the bytes of [h, w, 1, channels * n]. */
#include "ops/nn/image/conv.h"

#include <inttypes.h>

#include "ops/shape.h"

static const int64_t no_dilations[] = { 1, 1, 1, 1 };

#define SHARED_ATTR_DEFS                           \
    RF_WINDOW_ATTR_DEFS, RF_EXPLICIT_PADDINGS_DEF, \
        RF_DEFAULT(rf_window_attrs, dilations, INTS, no_dilations, 4)

static const rf_attr_def full_attr_defs[] = { SHARED_ATTR_DEFS,
                                              RF_IGNORED(use_cudnn_on_gpu),
                                              { 0 } };
static const rf_attr_def depthwise_attr_defs[] = { SHARED_ATTR_DEFS, { 0 } };

static const rf_op_def op_full_x, op_full_filter, op_full_y;
static const rf_op_def op_depthwise_x, op_depthwise_filter, op_depthwise_y;

static bool is_depthwise(const rf_op_def *def)
{
    return def->attrs == depthwise_attr_defs;
}

static rf_conv_role result_of(const rf_op_def *def)
{
    return (rf_conv_role)((const rf_image_op *)def->context)->variant;
}

const rf_op_def *rf_op_conv2d(rf_conv_role result)
{
    static const rf_op_def *const full[] = { &op_full_x, &op_full_filter, &op_full_y };
    return full[result];
}

static const rf_op_def *sibling(const rf_op_def *def, rf_conv_role result)
{
    static const rf_op_def *const depthwise[] = { &op_depthwise_x, &op_depthwise_filter,
                                                  &op_depthwise_y };
    return is_depthwise(def) ? depthwise[result] : rf_op_conv2d(result);
}

/* Conv2DBackpropInput's sizes may be just the height and the width. */
static rf_status read_shapes(const rf_infer_args *args, rf_shape shapes[RF_CONV_ROLES])
{
    rf_conv_role result = result_of(args->def);
    for (rf_conv_role role = RF_CONV_Y + 1; role-- > 0;) {
        if (role == RF_CONV_Y && result == RF_CONV_Y)
            continue;
        const char *name = args->def->inputs[role].name;
        rf_shape shape = args->in[role].shape;
        if (role == result)
            RF_TRY(rf_shape_read_sizes(&args->in[role], name, &shape));
        if (role == result && args->def == &op_full_x && shape.rank == 2)
            shape = RF_SHAPE(shapes[RF_CONV_Y].dims[0], shape.dims[0], shape.dims[1],
                             shapes[RF_CONV_FILTER].dims[2]);
        RF_TRY(rf_shape_of_images(shape, name, &shapes[role]));
    }
    return RF_OK;
}

/* Gives the channels of y. */
static rf_status match_channels(const rf_op_def *def, rf_shape images, rf_shape filter,
                                int64_t *filters)
{
    int64_t channels = images.dims[3], depth = filter.dims[2], width = filter.dims[3];
    bool fits = channels == RF_UNKNOWN || depth == RF_UNKNOWN || channels == depth;
    if (!fits && !is_depthwise(def) && depth && channels && channels % depth == 0)
        fits = width == RF_UNKNOWN || width % (channels / depth) == 0;
    if (!fits)
        return rf_error(RF_ERR_SHAPE,
                        "the images %s have %" PRId64 " channels, but the filter %s takes %" PRId64,
                        rf_shape_text(images).text, channels, rf_shape_text(filter).text, depth);
    RF_TRY(rf_shape_check(filter));
    *filters = is_depthwise(def) ? rf_shape_count(RF_SHAPE(depth, width)) : width;
    return RF_OK;
}

static rf_status infer(const rf_infer_args *args)
{
    rf_conv_role result = result_of(args->def);
    rf_shape shapes[RF_CONV_ROLES];
    RF_TRY(read_shapes(args, shapes));
    const int64_t *filter = shapes[RF_CONV_FILTER].dims;
    rf_window w;
    int64_t filters = 0;
    RF_TRY(rf_window_place(args->attrs, shapes[RF_CONV_X], filter[0], filter[1], &w));
    RF_TRY(match_channels(args->def, shapes[RF_CONV_X], shapes[RF_CONV_FILTER], &filters));
    if ((double)filter[0] * (double)filter[1] * (double)filter[2] > INT32_MAX ||
        filters > INT32_MAX || w.x.out > INT32_MAX)
        return rf_error(RF_ERR_UNSUPPORTED, "the filter %s or the images %s are too large",
                        rf_shape_text(shapes[RF_CONV_FILTER]).text,
                        rf_shape_text(shapes[RF_CONV_X]).text);

    shapes[RF_CONV_Y] = RF_SHAPE(w.batch, w.y.out, w.x.out, filters);
    if (result != RF_CONV_Y)
        RF_TRY(rf_check_input_shape(shapes[RF_CONV_Y], args, RF_CONV_Y));
    args->out[0] = (rf_tensor){ args->in[args->n_in - 1].dtype, shapes[result], NULL };
    return RF_OK;
}

rf_conv rf_conv_of(const rf_window_attrs *attrs, rf_conv_role result,
                   const rf_tensor tensors[RF_CONV_ROLES], bool depthwise)
{
    rf_conv conv = { .dtype = tensors[result].dtype, .result = result };
    for (rf_conv_role role = 0; role < RF_CONV_ROLES; role++)
        conv.data[role] = tensors[role].data;
    const int64_t *filter = tensors[RF_CONV_FILTER].shape.dims;
    int64_t channels = tensors[RF_CONV_X].shape.dims[3], depth = depthwise ? 1 : filter[2];
    conv.filters = tensors[RF_CONV_Y].shape.dims[3];
    conv.sets = channels ? channels / depth : 1;
    (void)rf_window_place(attrs, tensors[RF_CONV_X].shape, filter[0], filter[1], &conv.window);
    return conv;
}

rf_conv rf_conv_of_args(const rf_kernel_args *args)
{
    rf_conv_role result = result_of(args->def);
    rf_tensor tensors[RF_CONV_ROLES];
    for (rf_conv_role role = 0; role < RF_CONV_ROLES; role++)
        tensors[role] = role == result ? args->out[0] : args->in[role];
    return rf_conv_of(args->attrs, result, tensors, is_depthwise(args->def));
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    rf_conv conv = rf_conv_of_args(args);
    return rf_conv_scratch_bytes(&conv, rf_conv_choose(&conv), args->threads);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_conv conv = rf_conv_of_args(args);
    return rf_conv_run(&conv, rf_conv_choose(&conv), args->scratch, args->threads);
}

/* The filter's comes first, so that it can travel to its server meanwhile. */
static void gradient(rf_graph *g, const rf_grad_args *args)
{
    static const rf_conv_role order[] = { RF_CONV_FILTER, RF_CONV_X, RF_CONV_Y };
    rf_conv_role result = result_of(args->def);
    for (size_t i = 0; i < RF_LENGTH(order); i++) {
        rf_conv_role role = order[i];
        if (role == result || !args->wanted[role])
            continue;
        rf_value in[RF_CONV_ROLES];
        for (rf_conv_role other = 0; other < RF_CONV_ROLES; other++)
            in[other] = other == result ? args->dy[0] : args->in[other];
        if (role != RF_CONV_Y)
            in[role] = rf_sizes_of(g, in[role]);
        args->dx[role] =
            rf_window_op_like(g, args, sibling(args->def, role), in, role == RF_CONV_Y ? 2 : 3);
    }
}

/* clang-format off */
#define TENSOR(name) { (name), "T", RF_FLOATS | RF_ONLY(RF_INT32), 0 }
#define SIZES(name) { (name), NULL, RF_ONLY(RF_INT32), RF_INPUT_CONST }
/* clang-format on */

#define IMAGE_ROLES (1U << RF_CONV_X | 1U << RF_CONV_Y)

#define CONVOLUTION(def, attr_defs, op_name, function_name, result, ...)                \
    static const rf_op_def def = {                                                      \
        .name = (op_name),                                                              \
        .symbol = (function_name),                                                      \
        .inputs = { __VA_ARGS__ },                                                      \
        .n_outputs = 1,                                                                 \
        .attrs = (attr_defs),                                                           \
        .attrs_size = sizeof(rf_window_attrs),                                          \
        RF_IMAGE_OP(.infer = infer, .scratch_bytes = scratch_bytes, .compute = compute, \
                    .images = IMAGE_ROLES & ~(1U << (result)),                          \
                    .takes_sizes = (result) == RF_CONV_X,                               \
                    .makes_images = (result) != RF_CONV_FILTER, .variant = (result)),   \
        .gradient = gradient,                                                           \
    };                                                                                  \
    RF_REGISTER_OP(def)

#define FAMILY(kind, op_name, function_name)                                        \
    CONVOLUTION(op_##kind##_y, kind##_attr_defs, op_name, function_name, RF_CONV_Y, \
                TENSOR("input"), TENSOR("filter"))                                  \
    CONVOLUTION(op_##kind##_x, kind##_attr_defs, op_name "BackpropInput",           \
                function_name "_backprop_input", RF_CONV_X, SIZES("input_sizes"),   \
                TENSOR("filter"), TENSOR("out_backprop"))                           \
    CONVOLUTION(op_##kind##_filter, kind##_attr_defs, op_name "BackpropFilter",     \
                function_name "_backprop_filter", RF_CONV_FILTER, TENSOR("input"),  \
                SIZES("filter_sizes"), TENSOR("out_backprop"))

FAMILY(full, "Conv2D", "conv2d")
FAMILY(depthwise, "DepthwiseConv2dNative", "depthwise_conv2d")

rf_value rf_conv2d(rf_graph *g, rf_value images, rf_value filter, const rf_window_options *options)
{
    return rf_window_op(g, &op_full_y, RF_LIST(images, filter), NULL, options);
}

rf_value rf_depthwise_conv2d(rf_graph *g, rf_value images, rf_value filter,
                             const rf_window_options *options)
{
    return rf_window_op(g, &op_depthwise_y, RF_LIST(images, filter), NULL, options);
}
