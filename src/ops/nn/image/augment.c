/* RfWarpImages, and the random flips and shifts that are made of it. */
#include "ops/nn/image/augment.h"

#include <math.h>
#include <string.h>

#include "kernels/common/warp.h"
#include "ops/basic.h"
#include "ops/nn/image/window.h"
#include "ops/random/stateless.h"
#include "ops/shape.h"

typedef struct {
    const char *fill_mode;
    float fill_value;
    bool adjoint;
} warp_attrs;

static const rf_attr_def attr_defs[] = {
    RF_DEFAULT(warp_attrs, fill_mode, STRING, "REFLECT"),
    RF_DEFAULT(warp_attrs, fill_value, FLOAT, 0),
    RF_DEFAULT(warp_attrs, adjoint, BOOL, false),
    { 0 },
};

static const char *const fill_names[] = {
    [RF_FILL_REFLECT] = "REFLECT",
    [RF_FILL_CONSTANT] = "CONSTANT",
    [RF_FILL_NEAREST] = "NEAREST",
    [RF_FILL_WRAP] = "WRAP",
};

static rf_status read_attrs(const warp_attrs *attrs, rf_warp *out)
{
    for (rf_fill_mode mode = 0; mode < RF_LENGTH(fill_names); mode++) {
        if (strcmp(attrs->fill_mode, fill_names[mode]) == 0) {
            *out = (rf_warp){ NULL, NULL, mode, attrs->fill_value, attrs->adjoint };
            return RF_OK;
        }
    }
    return rf_error(RF_ERR_ARGUMENT,
                    "fill_mode is \"%s\", expected REFLECT, CONSTANT, NEAREST or WRAP",
                    attrs->fill_mode);
}

static rf_status infer(const rf_infer_args *args)
{
    RF_TRY(read_attrs(args->attrs, &(rf_warp){ 0 }));
    rf_tensor *out = &args->out[0];
    out->dtype = args->in[0].dtype;
    RF_TRY(rf_shape_of_images(args->in[0].shape, "images", &out->shape));
    RF_TRY(rf_check_input_shape(RF_SHAPE(out->shape.dims[0], 2), args, 1));
    return rf_check_input_shape(RF_SHAPE(out->shape.dims[0], 2), args, 2);
}

rf_status rf_warp_of(const rf_kernel_args *args, rf_warp *out)
{
    RF_TRY(read_attrs(args->attrs, out));
    out->flips = args->in[1].data;
    out->shifts = args->in[2].data;
    return RF_OK;
}

rf_status rf_shift_error(size_t index, double shift)
{
    return rf_error(RF_ERR_ARGUMENT, "image %zu is to be shifted by %g pixels", index / 2, shift);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_warp warp;
    RF_TRY(rf_warp_of(args, &warp));
    for (size_t i = 0; i < rf_tensor_count(&args->in[2]); i++)
        if (!(fabs(warp.shifts[i]) <= RF_WARP_MOST_SHIFT))
            return rf_shift_error(i, warp.shifts[i]);
    rf_warp_images(&warp, &args->in[0], &args->out[0], args->threads);
    return RF_OK;
}

static void gradient(rf_graph *g, const rf_grad_args *args)
{
    const warp_attrs *attrs = args->attrs;
    if (args->wanted[2])
        rf_graph_fail(g, rf_error(RF_ERR_UNSUPPORTED, "the shifts have no gradient"));
    args->dx[0] = rf_graph_add(g, args->def, NULL, RF_LIST(args->dy[0], args->in[1], args->in[2]),
                               RF_ATTRS(RF_ATTR_STRING("fill_mode", attrs->fill_mode),
                                        RF_ATTR_BOOL("adjoint", !attrs->adjoint)));
}

static const rf_op_def op_warp = {
    .name = "RfWarpImages",
    .label = "warp_images",
    .symbol = "warp_images",
    .inputs = { { "images", "T", RF_FLOATS, 0 },
                { "flips", NULL, RF_ONLY(RF_BOOL), 0 },
                { "shifts", NULL, RF_ONLY(RF_FLOAT64), 0 } },
    .n_outputs = 1,
    .attrs = attr_defs,
    .attrs_size = sizeof(warp_attrs),
    .infer = infer,
    .compute = compute,
    .gradient = gradient,
};
RF_REGISTER_OP(op_warp)

/* ---- Builders ---- */

static rf_value pair(rf_graph *g, double along_height, double along_width)
{
    const double both[] = { along_height, along_width };
    return rf_constant(g, rf_tensor_view(RF_FLOAT64, RF_SHAPE(2), both));
}

/* A uniform number for each axis of each image: float64 [batch, 2]. */
static rf_value draw_pairs(rf_graph *g, rf_value images, rf_value seed)
{
    rf_value sizes = rf_shape_of(g, rf_ensure_images(g, images));
    rf_value batch = rf_slice(g, sizes, RF_INTS(0), RF_INTS(1));
    rf_value two = rf_int_vector(g, (int64_t[]){ 2 }, 1);
    return rf_stateless_uniform(g, RF_FLOAT64, rf_concat(g, RF_LIST(batch, two), 0), seed);
}

rf_value rf_random_flip(rf_graph *g, rf_value images, bool vertical, bool horizontal, rf_value seed)
{
    rf_value flipped = RF_NONE;
    RF_WITH (rf_scope_name(g, "random_flip")) {
        rf_value draws = draw_pairs(g, images, seed);
        rf_value flips = rf_less(g, draws, pair(g, vertical ? 0.5 : 0, horizontal ? 0.5 : 0));
        rf_value shifts = rf_zeros_like(g, draws);
        flipped = rf_graph_add(g, &op_warp, NULL, RF_LIST(images, flips, shifts), NULL);
    }
    return flipped;
}

static rf_status read_options(const rf_translation_options *options, rf_translation_options *o)
{
    RF_TRY(rf_options_read(options, o, sizeof *o));
    if ((unsigned)o->fill_mode >= RF_LENGTH(fill_names))
        return rf_error(RF_ERR_ARGUMENT, "%d is no fill mode", (int)o->fill_mode);
    for (size_t i = 0; i < 2; i++)
        if (!(-RF_WARP_MOST_SHIFT <= o->low[i] && o->low[i] <= o->high[i] &&
              o->high[i] <= RF_WARP_MOST_SHIFT))
            return rf_error(RF_ERR_ARGUMENT, "the range [%g, %g] is empty or too large", o->low[i],
                            o->high[i]);
    return RF_OK;
}

rf_value rf_random_translation(rf_graph *g, rf_value images, rf_value seed,
                               const rf_translation_options *options)
{
    rf_translation_options o;
    rf_status status = read_options(options, &o);
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "random_translation"));
    rf_value shifted = RF_NONE;
    RF_WITH (rf_scope_name(g, "random_translation")) {
        rf_value shifts = draw_pairs(g, images, seed);
        shifts = rf_multiply(g, shifts, pair(g, o.high[0] - o.low[0], o.high[1] - o.low[1]));
        shifts = rf_add(g, shifts, pair(g, o.low[0], o.low[1]));
        shifts = o.whole_pixels ? rf_round(g, shifts) : shifts;
        rf_value flips = rf_cast(g, rf_zeros_like(g, shifts), RF_BOOL);
        shifted = rf_graph_add(g, &op_warp, NULL, RF_LIST(images, flips, shifts),
                               RF_ATTRS(RF_ATTR_STRING("fill_mode", fill_names[o.fill_mode]),
                                        RF_ATTR_FLOAT("fill_value", (float)o.fill_value)));
    }
    return shifted;
}
