/* Layers that change the places of a sequence: conv1d, zero_padding1d and upsampling1d. Each treats
 * an example as if it ended at its last real place, and moves the mask along. */
#include "train/model/layers/sequence_windows.h"

#include <string.h>

#include "train/model/layers/sequence.h"

/* A mask as a float32 sequence of width 1, and back. */
static rf_value mask_as_sequence(rf_graph *g, rf_value mask)
{
    return rf_expand_dims(g, rf_cast(g, mask, RF_FLOAT32), 2);
}

static rf_value at_least(rf_graph *g, rf_value counts, int64_t least)
{
    return rf_greater(g, rf_squeeze(g, counts, RF_INTS(2)),
                      rf_scalar(g, RF_FLOAT32, (double)least - 0.5));
}

/* The real places under each window. */
static rf_value count_real(rf_graph *g, rf_value mask, int64_t taps,
                           const rf_window_options *options)
{
    rf_value ones = rf_ones(g, RF_FLOAT32, RF_SHAPE(taps, 1, 1));
    return rf_conv1d(g, mask_as_sequence(g, mask), ones, options);
}

/* ---- conv1d ---- */

static const char *const padding_rows[] = { "valid", "same", "causal" };
static const rf_choices paddings = { RF_ROWS(padding_rows) };

#define LENGTH rf_check_integer, .min = 1, .max = INT32_MAX

static const rf_key conv1d_keys[] = {
    { "filters", LENGTH, .required = true },
    { "kernel_size", LENGTH, .required = true },
    { "strides", LENGTH, .fallback = "1" },
    { "padding", rf_check_choice, "valid", .table = &paddings },
    { "dilation_rate", LENGTH, .fallback = "1" },
    RF_KERNEL_KEYS,
    { 0 },
};

/* With strides, `same` would place its windows by the length, and so by the amount of padding. With
 * a mask it centres them instead. */
static rf_window_options conv1d_options(const rf_layer *layer, int64_t taps)
{
    const char *padding = rf_layer_setting(layer, "padding")->text;
    rf_window_options options = {
        .struct_size = sizeof options,
        .strides = { rf_layer_setting(layer, "strides")->integer },
        .dilations = { rf_layer_setting(layer, "dilation_rate")->integer },
    };
    bool is_same = strcmp(padding, "same") == 0;
    if (is_same && !rf_value_is_valid(layer->inputs[0].mask)) {
        options.padding = RF_PAD_SAME;
    } else if (strcmp(padding, "valid") != 0) {
        int64_t reach = (taps - 1) * options.dilations[0];
        options.padding = RF_PAD_EXPLICIT;
        options.before[0] = is_same ? reach / 2 : reach;
        options.after[0] = reach - options.before[0];
    }
    return options;
}

/* A valid window must be real all over. Another is as real as the place that it stands on. */
static rf_value conv1d_mask(rf_graph *g, rf_value mask, int64_t taps,
                            const rf_window_options *options)
{
    if (options->padding == RF_PAD_VALID)
        return at_least(g, count_real(g, mask, taps, options), taps);
    const rf_window_options strides = { sizeof strides, .strides = { options->strides[0] } };
    return options->strides[0] == 1 ? mask : at_least(g, count_real(g, mask, 1, &strides), 1);
}

static rf_status build_conv1d(const rf_layer *layer, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    const rf_layer_output *x = &layer->inputs[0];
    rf_shape shape;
    RF_TRY(rf_layer_sequence_shape(layer, 0, &shape));
    int64_t filters = rf_layer_setting(layer, "filters")->integer;
    int64_t taps = rf_layer_setting(layer, "kernel_size")->integer;
    const rf_window_options options = conv1d_options(layer, taps);

    rf_value kernel = rf_layer_variable(layer, "kernel", RF_SHAPE(taps, shape.dims[2], filters));
    out->value = rf_conv1d(g, rf_fill_padding(g, x, 0), kernel, &options);
    if (rf_layer_setting(layer, "use_bias")->integer)
        out->value =
            rf_bias_add(g, out->value, rf_layer_variable(layer, "bias", RF_SHAPE(filters)));
    if (rf_value_is_valid(x->mask))
        out->mask = conv1d_mask(g, x->mask, taps, &options);
    out->is_sequence = true;
    rf_layer_activate(layer, out);
    return RF_OK;
}

static const rf_layer_type conv1d = { { "conv1d", conv1d_keys }, .build = build_conv1d };
RF_REGISTER_LAYER(conv1d)

/* ---- zero_padding1d ---- */

/* The new zeros are real, and lie right beside the example's own places. */
rf_status rf_pad_sequence(const rf_layer *layer, int64_t before, int64_t after,
                          rf_layer_output *out)
{
    rf_graph *g = layer->g;
    const rf_layer_output *x = &layer->inputs[0];
    rf_shape shape;
    RF_TRY(rf_layer_sequence_shape(layer, 0, &shape));
    out->value = rf_pad(g, rf_fill_padding(g, x, 0), RF_INTS(0, before, 0), RF_INTS(0, after, 0));
    out->is_sequence = true;
    const rf_window_options widening = { sizeof widening, .before = { before + after },
                                         .after = { before + after }, .padding = RF_PAD_EXPLICIT };
    if (rf_value_is_valid(x->mask))
        out->mask = at_least(g, count_real(g, x->mask, before + after + 1, &widening), 1);
    return RF_OK;
}

static const rf_key amount = { .check = rf_check_integer, .max = INT32_MAX };

static const rf_key padding_keys[] = {
    { "padding", rf_check_list, "1", .min = 1, .max = 2, .table = &amount },
    { 0 },
};

static rf_status build_zero_padding1d(const rf_layer *layer, rf_layer_output *out)
{
    const rf_setting *padding = rf_layer_setting(layer, "padding");
    return rf_pad_sequence(layer, padding->first->integer, padding->last->integer, out);
}

static const rf_layer_type zero_padding1d = { { "zero_padding1d", padding_keys },
                                              .build = build_zero_padding1d };
RF_REGISTER_LAYER(zero_padding1d)

/* ---- upsampling1d ---- */

rf_status rf_upsample_sequence(const rf_layer *layer, int64_t size, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    const rf_layer_output *x = &layer->inputs[0];
    rf_shape shape;
    RF_TRY(rf_layer_sequence_shape(layer, 0, &shape));
    out->value = rf_upsample(g, x->value, RF_INTS(size), false);
    out->is_sequence = true;
    if (rf_value_is_valid(x->mask))
        out->mask =
            at_least(g, rf_upsample(g, mask_as_sequence(g, x->mask), RF_INTS(size), false), 1);
    return RF_OK;
}

static const rf_key upsampling_keys[] = { { "size", LENGTH, .fallback = "2" }, { 0 } };

static rf_status build_upsampling1d(const rf_layer *layer, rf_layer_output *out)
{
    return rf_upsample_sequence(layer, rf_layer_setting(layer, "size")->integer, out);
}

static const rf_layer_type upsampling1d = { { "upsampling1d", upsampling_keys },
                                            .build = build_upsampling1d };
RF_REGISTER_LAYER(upsampling1d)
