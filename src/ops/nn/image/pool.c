/* MaxPool, AvgPool and their gradients. Input 0 is always the images, or their sizes. */
#include "ops/nn/image/pool.h"

#include <inttypes.h>
#include <string.h>

#include "ops/nn/image/conv.h"
#include "ops/shape.h"

static const rf_attr_def max_attr_defs[] = {
    RF_REQUIRED(rf_window_attrs, ksize, INTS),
    RF_WINDOW_ATTR_DEFS,
    RF_EXPLICIT_PADDINGS_DEF,
    { 0 },
};

static const rf_attr_def avg_attr_defs[] = {
    RF_REQUIRED(rf_window_attrs, ksize, INTS),
    RF_WINDOW_ATTR_DEFS,
    { 0 },
};

static rf_pooling_pass pass_of(const rf_op_def *def)
{
    return (rf_pooling_pass)((const rf_image_op *)def->context)->variant;
}

/* TensorFlow's MaxPool can instead pool runs of channels that lie side by side. Each pixel is then
 * seen as an image of one column. */
static rf_status place_on_channels(const rf_window_attrs *attrs, rf_shape images, rf_window *out)
{
    size_t position = rf_window_position(attrs, 3);
    int64_t taps = attrs->ksize.at[position], channels = images.dims[3];
    bool fits = taps > 0 && attrs->strides.count == 4 && !attrs->explicit_paddings.count &&
                (channels == RF_UNKNOWN || channels % taps == 0);
    for (size_t i = 0; fits && i < 4; i++)
        fits = attrs->ksize.at[i] == (i == position ? taps : 1) &&
               attrs->strides.at[i] == attrs->ksize.at[i];
    if (!fits)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "a window of %" PRId64 " channels must divide their number, "
                        "equal the stride, and span nothing else",
                        taps);
    if (strcmp(attrs->padding, "VALID") != 0 && strcmp(attrs->padding, "SAME") != 0)
        return rf_error(RF_ERR_ARGUMENT, "padding is \"%s\", expected VALID or SAME",
                        attrs->padding);
    int64_t runs = channels == RF_UNKNOWN ? RF_UNKNOWN : channels / taps;
    *out = (rf_window){ (int64_t)rf_shape_product(images, 0, 3),
                        1,
                        { channels, runs, taps, taps, 1, 0 },
                        { 1, 1, 1, 1, 1, 0 } };
    return RF_OK;
}

static rf_status place(const rf_op_def *def, const rf_window_attrs *attrs, rf_shape images,
                       rf_window *out, rf_shape *pooled)
{
    const int64_t *ksize = attrs->ksize.at;
    if (attrs->ksize.count != 4)
        return rf_error(RF_ERR_ARGUMENT, "ksize has %zu numbers, expected 4", attrs->ksize.count);
    if (def->attrs == max_attr_defs && ksize[rf_window_position(attrs, 3)] != 1) {
        RF_TRY(place_on_channels(attrs, images, out));
        *pooled = RF_SHAPE(images.dims[0], images.dims[1], images.dims[2], out->y.out);
        return RF_OK;
    }
    RF_TRY(rf_window_place(attrs, images, ksize[rf_window_position(attrs, 1)],
                           ksize[rf_window_position(attrs, 2)], out));
    *pooled = RF_SHAPE(out->batch, out->y.out, out->x.out, out->channels);
    return RF_OK;
}

/* A window with nothing but padding under it would have no value. */
static rf_status check_paddings(const rf_window_attrs *attrs, const rf_window *w)
{
    for (size_t i = 0; i < attrs->explicit_paddings.count; i++)
        if (attrs->explicit_paddings.at[i] >= attrs->ksize.at[i / 2])
            return rf_error(RF_ERR_ARGUMENT,
                            "a padding of %" PRId64 " would fill a window of %" PRId64,
                            attrs->explicit_paddings.at[i], attrs->ksize.at[i / 2]);
    if (attrs->explicit_paddings.count && (w->y.in == 0 || w->x.in == 0))
        return rf_error(RF_ERR_SHAPE, "the images have no pixels");
    return RF_OK;
}

static rf_status infer(const rf_infer_args *args)
{
    const rf_window_attrs *attrs = args->attrs;
    const char *name = args->def->inputs[0].name;
    if (args->def->attrs == avg_attr_defs && strcmp(attrs->padding, "EXPLICIT") == 0)
        return rf_error(RF_ERR_UNSUPPORTED, "average pooling has no explicit padding");
    rf_shape images = args->in[0].shape;
    if (pass_of(args->def) == RF_POOL_AVG_GRAD)
        RF_TRY(rf_shape_read_sizes(&args->in[0], name, &images));
    RF_TRY(rf_shape_of_images(images, name, &images));
    rf_window w;
    rf_shape pooled;
    RF_TRY(place(args->def, attrs, images, &w, &pooled));
    RF_TRY(check_paddings(attrs, &w));

    for (size_t i = 1; i < args->n_in; i++)
        RF_TRY(rf_check_input_shape(pooled, args, i));
    args->out[0].dtype = args->in[args->n_in - 1].dtype;
    args->out[0].shape = args->n_in == 1 ? pooled : images;
    return RF_OK;
}

rf_status rf_pooling_of(const rf_kernel_args *args, rf_pooling *pooling)
{
    const rf_tensor *in = args->in, *out = &args->out[0];
    bool forward = args->n_in == 1;
    *pooling = (rf_pooling){ .pass = pass_of(args->def), .dtype = out->dtype, .x = in[0].data };
    pooling->y = forward ? out->data : in[1].data;
    pooling->dy = in[args->n_in - 1].data;
    pooling->dx = out->data;
    rf_shape pooled;
    return place(args->def, args->attrs, forward ? in[0].shape : out->shape, &pooling->window,
                 &pooled);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_pooling pooling;
    RF_TRY(rf_pooling_of(args, &pooling));
    rf_pooling_run(&pooling, args->threads);
    return RF_OK;
}

static const rf_op_def op_avg_pool, op_avg_pool_grad;

static void max_pool_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_window_op_like(g, args, &rf_op_max_pool_grad,
                                    RF_LIST(args->in[0], args->out[0], args->dy[0]));
}

static void avg_pool_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value sizes = rf_sizes_of(g, args->in[0]);
    args->dx[0] = rf_window_op_like(g, args, &op_avg_pool_grad, RF_LIST(sizes, args->dy[0]));
}

static void avg_pool_grad_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[1] = rf_window_op_like(g, args, &op_avg_pool, args->dy, 1);
}

#define POOLING(def, pass, attr_defs, image_inputs, ...)                             \
    const rf_op_def def = {                                                          \
        .n_outputs = 1,                                                              \
        .attrs = (attr_defs),                                                        \
        .attrs_size = sizeof(rf_window_attrs),                                       \
        RF_IMAGE_OP(.infer = infer, .compute = compute, .images = (image_inputs),    \
                    .takes_sizes = (pass) == RF_POOL_AVG_GRAD, .makes_images = true, \
                    .variant = (pass)),                                              \
        __VA_ARGS__,                                                                 \
    };                                                                               \
    RF_REGISTER_OP(def)

/* clang-format off */
POOLING(rf_op_max_pool, RF_POOL_MAX, max_attr_defs, 0x1, .name = "MaxPool", .symbol = "max_pool",
        .inputs = { { "input", "T", RF_REALS, 0 } }, .gradient = max_pool_gradient)
POOLING(rf_op_max_pool_grad, RF_POOL_MAX_GRAD, max_attr_defs, 0x7, .name = "MaxPoolGrad",
        .symbol = "max_pool_grad",
        .inputs = { { "orig_input", "T", RF_REALS, 0 },
                    { "orig_output", "T", RF_REALS, 0 },
                    { "grad", "T", RF_REALS, 0 } })
static POOLING(op_avg_pool, RF_POOL_AVG, avg_attr_defs, 0x1, .name = "AvgPool",
               .symbol = "avg_pool", .inputs = { { "value", "T", RF_FLOATS, 0 } },
               .gradient = avg_pool_gradient)
static POOLING(op_avg_pool_grad, RF_POOL_AVG_GRAD, avg_attr_defs, 0x2, .name = "AvgPoolGrad",
               .symbol = "avg_pool_grad",
               .inputs = { { "orig_input_shape", NULL, RF_ONLY(RF_INT32), RF_INPUT_CONST },
                           { "grad", "T", RF_FLOATS, 0 } },
               .gradient = avg_pool_grad_gradient)
    /* clang-format on */

    rf_value rf_max_pool(rf_graph *g, rf_value images, int64_t height, int64_t width,
                         const rf_window_options *options)
{
    return rf_window_op(g, &rf_op_max_pool, &images, 1, (int64_t[]){ height, width }, options);
}

rf_value rf_avg_pool(rf_graph *g, rf_value images, int64_t height, int64_t width,
                     const rf_window_options *options)
{
    return rf_window_op(g, &op_avg_pool, &images, 1, (int64_t[]){ height, width }, options);
}

rf_value rf_global_avg_pool(rf_graph *g, rf_value images)
{
    return rf_reduce_mean(g, rf_ensure_images(g, images), RF_INTS(1, 2), false);
}
