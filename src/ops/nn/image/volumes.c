/* Convolving and pooling volumes, by the ops for images. Below, x is [n, d, h, w, c]. */
#include <string.h>

#include "ops/compose.h"
#include "ops/nn/image/window.h"

/* A window in NDHWC's order. */
typedef struct {
    bool channels_first;
    const char *padding;
    int64_t ksize[5], strides[5], dilations[5];
} window;

static rf_status read_list(rf_int_list list, const char *name, bool channels_first, int64_t *out)
{
    bool fits = list.count == 5 || list.count == 0;
    for (size_t i = 0; fits && i < 5; i++) {
        out[i] = list.count ? list.at[channels_first && i ? i % 4 + 1 : i] : 1;
        fits = i % 4 ? out[i] >= 1 && out[i] <= INT32_MAX : out[i] == 1;
    }
    return fits
               ? RF_OK
               : rf_error(RF_ERR_ARGUMENT,
                          "%s must be five positive numbers, with 1 for the batch and the channels",
                          name);
}

static rf_status read_window(const rf_window_attrs *attrs, window *out)
{
    out->channels_first = strcmp(attrs->data_format, "NCDHW") == 0;
    out->padding = attrs->padding;
    if (!out->channels_first && strcmp(attrs->data_format, "NDHWC") != 0)
        return rf_error(RF_ERR_UNSUPPORTED, "data_format is \"%s\", expected NDHWC or NCDHW",
                        attrs->data_format);
    RF_TRY(read_list(attrs->ksize, "ksize", out->channels_first, out->ksize));
    RF_TRY(read_list(attrs->strides, "strides", out->channels_first, out->strides));
    return read_list(attrs->dilations, "dilations", out->channels_first, out->dilations);
}

#define OF_IMAGES(name, a, b) RF_ATTR_INTS(name, ((const int64_t[]){ 1, (a), (b), 1 }), 4)

/* The images [n * d, h, w, c] as volumes again. */
static rf_value as_volumes(rf_graph *g, rf_value images, rf_value n, rf_value d)
{
    rf_value lengths[] = { n, d, RF_NONE, RF_NONE, RF_NONE };
    for (int i = 1; i < 4; i++)
        lengths[i + 1] = rf_length_of(g, images, i);
    return rf_reshape_to_lengths(g, images, lengths, 5);
}

static void measure(rf_graph *g, rf_value x, rf_value lengths[5])
{
    for (int i = 0; i < 5; i++)
        lengths[i] = rf_length_of(g, x, i);
}

/* ---- Convolution: the taps along the depth become more channels ---- */

/* The slices under each tap, as [n, new d, taps, h, w, c]. */
static rf_value slices_under(rf_graph *g, const window *w, rf_value x, rf_value taps)
{
    double stride = (double)w->strides[1], dilation = (double)w->dilations[1];
    rf_value depth = rf_length_of(g, x, 1), zero = rf_int64(g, 0),
             step = rf_int64(g, w->strides[1]);
    rf_value reach = rf_scale(g, rf_shift(g, taps, -1), dilation);
    bool pads = strcmp(w->padding, "SAME") == 0;
    rf_value starts = pads ? depth : rf_subtract(g, depth, reach);
    rf_value count = rf_floor_div(g, rf_shift(g, starts, stride - 1), step);
    if (pads) {
        rf_value end = rf_add(g, rf_shift(g, rf_scale(g, count, stride), 1 - stride), reach);
        rf_value margin = rf_maximum(g, rf_subtract(g, end, depth), zero);
        rf_value before = rf_floor_div(g, margin, rf_int64(g, 2));
        rf_value pair = rf_stack(g, RF_LIST(before, rf_subtract(g, margin, before)), 0);
        rf_value paddings = rf_pad(g, rf_expand_dims(g, pair, 0), RF_INTS(1, 0), RF_INTS(3, 0));
        rf_shape shape = rf_value_shape(x);
        shape.dims[1] = RF_UNKNOWN;
        x = rf_ensure_shape(g, RF_APPLY(g, "Pad", NULL, x, paddings), shape);
    }
    rf_value firsts = rf_scale(g, rf_positions(g, count, 1), stride);
    return rf_gather(g, x, rf_add(g, firsts, rf_scale(g, rf_positions(g, taps, 0), dilation)), 1);
}

/* A channel's taps stay together, so that grouped filters keep their channels. */
static rf_value convolve(rf_graph *g, const window *w, rf_value x, rf_value filter)
{
    rf_value f[5], in[5];
    filter = rf_ensure_shape(g, filter, rf_shape_of_rank(5));
    measure(g, filter, f);
    measure(g, x, in);
    filter = rf_transpose(g, filter, RF_INTS(1, 2, 3, 0, 4));
    filter =
        rf_reshape_to_lengths(g, filter, RF_LIST(f[1], f[2], rf_multiply(g, f[3], f[0]), f[4]));

    x = rf_transpose(g, slices_under(g, w, x, f[0]), RF_INTS(0, 1, 3, 4, 5, 2));
    rf_value depth = rf_length_of(g, x, 1), images = rf_multiply(g, in[0], depth);
    x = rf_reshape_to_lengths(g, x, RF_LIST(images, in[2], in[3], rf_multiply(g, in[4], f[0])));
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_STRING("padding", w->padding),
                                    OF_IMAGES("strides", w->strides[2], w->strides[3]),
                                    OF_IMAGES("dilations", w->dilations[2], w->dilations[3]));
    return as_volumes(g, RF_APPLY(g, "Conv2D", attrs, x, filter), in[0], depth);
}

/* ---- Pooling: over each slice, and then along the depth ---- */

static rf_value pool_images(rf_graph *g, const char *op, const window *w, rf_value x, int a, int b)
{
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_STRING("padding", w->padding),
                                    OF_IMAGES("ksize", w->ksize[a], w->ksize[b]),
                                    OF_IMAGES("strides", w->strides[a], w->strides[b]));
    return RF_APPLY(g, op, attrs, x);
}

static rf_value pool(rf_graph *g, const char *op, const window *w, rf_value x)
{
    rf_value in[5];
    measure(g, x, in);
    x = rf_reshape_to_lengths(g, x, RF_LIST(rf_multiply(g, in[0], in[1]), in[2], in[3], in[4]));
    x = pool_images(g, op, w, x, 2, 3);
    rf_value height = rf_length_of(g, x, 1), width = rf_length_of(g, x, 2);
    x = rf_reshape_to_lengths(g, x, RF_LIST(in[0], in[1], rf_multiply(g, height, width), in[4]));
    x = pool_images(g, op, w, x, 1, 0); /* the batch's entries are 1 */
    return rf_reshape_to_lengths(g, x, RF_LIST(in[0], rf_length_of(g, x, 1), height, width, in[4]));
}

/* ---- The ops. One for a gradient has dy last, after the inputs of the op that it is for. ---- */

typedef struct {
    const char *pooling; /* the op for images; NULL to convolve */
    int gradient_of;     /* an input, or -1 */
} volume_op;

static rf_value apply(rf_graph *g, const volume_op *op, const window *w, const rf_value *in)
{
    rf_value x = rf_ensure_shape(g, in[0], rf_shape_of_rank(5));
    if (w->channels_first)
        x = rf_transpose(g, x, RF_INTS(0, 2, 3, 4, 1));
    x = op->pooling ? pool(g, op->pooling, w, x) : convolve(g, w, x, in[1]);
    return w->channels_first ? rf_transpose(g, x, RF_INTS(0, 4, 1, 2, 3)) : x;
}

static rf_value compose(rf_graph *g, const rf_compose_args *args)
{
    const volume_op *op = args->context;
    window w;
    rf_status status = read_window(args->attrs, &w);
    if (status != RF_OK)
        return rf_graph_fail(g, status);
    if (op->gradient_of < 0)
        return apply(g, op, &w, args->in);
    /* Where the op is linear in an input, TensorFlow gives only that input's shape. */
    rf_value in[] = { args->in[0], args->in[1] }, *x = &in[op->gradient_of];
    rf_value dy = args->in[args->n_in - 1];
    bool is_shape = rf_dtype_in(rf_value_dtype(*x), RF_INDICES);
    *x = is_shape ? rf_zeros_of_shape(g, *x, dy) : rf_identity(g, NULL, *x);
    return rf_pull_back(g, apply(g, op, &w, in), dy, *x);
}

#define VOLUME_ATTR_DEFS                                                                        \
    RF_REQUIRED(rf_window_attrs, strides, INTS), RF_REQUIRED(rf_window_attrs, padding, STRING), \
        RF_DEFAULT(rf_window_attrs, data_format, STRING, "NDHWC")

static const rf_attr_def conv_attr_defs[] = {
    VOLUME_ATTR_DEFS,
    RF_DEFAULT(rf_window_attrs, dilations, INTS, NULL, 0),
    { 0 },
};

static const rf_attr_def pool_attr_defs[] = {
    VOLUME_ATTR_DEFS,
    RF_REQUIRED(rf_window_attrs, ksize, INTS),
    { 0 },
};

#define VOLUME_OP(def, op_name, attr_defs, pooling, gradient_of, ...)         \
    static const rf_op_def def = {                                            \
        .name = (op_name),                                                    \
        .inputs = { __VA_ARGS__ },                                            \
        .attrs = (attr_defs),                                                 \
        .attrs_size = sizeof(rf_window_attrs),                                \
        RF_COMPOSED(compose, &(const volume_op){ (pooling), (gradient_of) }), \
    };                                                                        \
    RF_REGISTER_OP(def)

/* clang-format off */
#define FLOATS(name) { (name), "T", RF_FLOATS, 0 }
/* clang-format on */

VOLUME_OP(op_conv, "Conv3D", conv_attr_defs, NULL, -1, FLOATS("input"), FLOATS("filter"))
VOLUME_OP(op_conv_input_grad, "Conv3DBackpropInputV2", conv_attr_defs, NULL, 0,
          { "input_sizes", "Tshape", RF_INDICES, 0 }, FLOATS("filter"), FLOATS("out_backprop"))
VOLUME_OP(op_conv_filter_grad, "Conv3DBackpropFilterV2", conv_attr_defs, NULL, 1, FLOATS("input"),
          { "filter_sizes", NULL, RF_INDICES, 0 }, FLOATS("out_backprop"))
VOLUME_OP(op_max_pool, "MaxPool3D", pool_attr_defs, "MaxPool", -1, FLOATS("input"))
VOLUME_OP(op_max_pool_grad, "MaxPool3DGrad", pool_attr_defs, "MaxPool", 0,
          { "orig_input", "TInput", RF_FLOATS, 0 }, { "orig_output", "TInput", RF_FLOATS, 0 },
          FLOATS("grad"))
VOLUME_OP(op_avg_pool, "AvgPool3D", pool_attr_defs, "AvgPool", -1, FLOATS("input"))
VOLUME_OP(op_avg_pool_grad, "AvgPool3DGrad", pool_attr_defs, "AvgPool", 0,
          { "orig_input_shape", NULL, RF_INDICES, 0 }, FLOATS("grad"))
