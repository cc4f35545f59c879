/* Conv2D and its two backprops. Each takes (x, filter, y), with the one that it makes left out or
 * replaced by its sizes. All three are linear in both operands, and so are each other's gradients.
 */
#include "kernels/conv.h"

#include <inttypes.h>

#include "ops/shape.h"
#include "ops/window.h"

static const int64_t no_dilations[] = { 1, 1, 1, 1 };

static const rf_attr_def attr_defs[] = {
    RF_WINDOW_ATTR_DEFS,
    RF_EXPLICIT_PADDINGS_DEF,
    RF_DEFAULT(rf_window_attrs, dilations, INTS, no_dilations, 4),
    { 0 },
};

static const rf_op_def op_conv, op_backprop_input, op_backprop_filter;
static const rf_op_def *const makers[RF_CONV_ROLES] = {
    [RF_CONV_X] = &op_backprop_input, [RF_CONV_FILTER] = &op_backprop_filter, [RF_CONV_Y] = &op_conv
};

static rf_conv_role result_of(const rf_op_def *def)
{
    return *(const rf_conv_role *)def->context;
}

static rf_status infer(const rf_infer_args *args)
{
    rf_conv_role result = result_of(args->def);
    rf_shape shapes[RF_CONV_ROLES];
    for (rf_conv_role role = RF_CONV_X; role <= RF_CONV_FILTER; role++) {
        const char *name = args->def->inputs[role].name;
        rf_shape shape = args->in[role].shape;
        if (role == result)
            RF_TRY(rf_shape_read_sizes(&args->in[role], name, &shape));
        RF_TRY(rf_shape_of_images(shape, name, &shapes[role]));
    }
    const int64_t *filter = shapes[RF_CONV_FILTER].dims;
    rf_window w;
    RF_TRY(rf_window_place(args->attrs, shapes[RF_CONV_X], filter[0], filter[1], &w));
    if (!rf_shape_merge(RF_SHAPE(w.channels), RF_SHAPE(filter[2]), NULL))
        return rf_error(RF_ERR_SHAPE,
                        "the images %s have %" PRId64 " channels, but the filter %s takes %" PRId64,
                        rf_shape_text(shapes[RF_CONV_X]).text, w.channels,
                        rf_shape_text(shapes[RF_CONV_FILTER]).text, filter[2]);
    if ((double)filter[0] * (double)filter[1] * (double)filter[2] > INT32_MAX ||
        filter[3] > INT32_MAX || w.x.out > INT32_MAX)
        return rf_error(RF_ERR_UNSUPPORTED, "the filter %s or the images %s are too large",
                        rf_shape_text(shapes[RF_CONV_FILTER]).text,
                        rf_shape_text(shapes[RF_CONV_X]).text);

    shapes[RF_CONV_Y] = RF_SHAPE(w.batch, w.y.out, w.x.out, filter[3]);
    if (result != RF_CONV_Y)
        RF_TRY(rf_check_input_shape(shapes[RF_CONV_Y], args, RF_CONV_Y));
    args->out[0] = (rf_tensor){ args->in[args->n_in - 1].dtype, shapes[result], NULL };
    return RF_OK;
}

static rf_conv conv_of(const rf_kernel_args *args)
{
    rf_conv conv = { .dtype = args->out[0].dtype, .result = result_of(args->def) };
    const rf_tensor *tensors[RF_CONV_ROLES];
    for (rf_conv_role role = 0; role < RF_CONV_ROLES; role++) {
        tensors[role] = role == conv.result ? &args->out[0] : &args->in[role];
        conv.data[role] = tensors[role]->data;
    }
    const int64_t *filter = tensors[RF_CONV_FILTER]->shape.dims;
    conv.filters = filter[3];
    /* The shape rule has accepted these. */
    (void)rf_window_place(args->attrs, tensors[RF_CONV_X]->shape, filter[0], filter[1],
                          &conv.window);
    return conv;
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    rf_conv conv = conv_of(args);
    return rf_conv_scratch_bytes(&conv, rf_conv_choose(&conv), args->threads);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_conv conv = conv_of(args);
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
        args->dx[role] = rf_window_op_like(g, args, makers[role], in, role == RF_CONV_Y ? 2 : 3);
    }
}

/* clang-format off */
#define TENSOR(name) { (name), "T", RF_FLOATS, 0 }
#define SIZES(name) { (name), NULL, RF_ONLY(RF_INT32), RF_INPUT_CONST }
/* clang-format on */

#define CONVOLUTION(def, op_name, function_name, result, ...) \
    static const rf_op_def def = {                            \
        .name = (op_name),                                    \
        .symbol = (function_name),                            \
        .inputs = { __VA_ARGS__ },                            \
        .n_outputs = 1,                                       \
        .attrs = attr_defs,                                   \
        .attrs_size = sizeof(rf_window_attrs),                \
        .context = &(const rf_conv_role){ (result) },         \
        .infer = infer,                                       \
        .scratch_bytes = scratch_bytes,                       \
        .compute = compute,                                   \
        .gradient = gradient,                                 \
    };                                                        \
    RF_REGISTER_OP(def)

CONVOLUTION(op_conv, "Conv2D", "conv2d", RF_CONV_Y, TENSOR("input"), TENSOR("filter"))
CONVOLUTION(op_backprop_input, "Conv2DBackpropInput", "conv2d_backprop_input", RF_CONV_X,
            SIZES("input_sizes"), TENSOR("filter"), TENSOR("out_backprop"))
CONVOLUTION(op_backprop_filter, "Conv2DBackpropFilter", "conv2d_backprop_filter", RF_CONV_FILTER,
            TENSOR("input"), SIZES("filter_sizes"), TENSOR("out_backprop"))

rf_value rf_conv2d(rf_graph *g, rf_value images, rf_value filter, const rf_window_options *options)
{
    return rf_window_op(g, &op_conv, RF_LIST(images, filter), NULL, options);
}
