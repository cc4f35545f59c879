/* normalize: (x - mean) / sqrt(variance), for each place along the last axis. */
#include "train/model/layers/normalize.h"

#include "train/model/layers/sequence.h"

static const rf_key normalize_keys[] = {
    { "share", .check = rf_check_name },
    { 0 },
};

static rf_status build_normalize(const rf_layer *layer, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    rf_shape shape = rf_layer_input_shape(layer, 0),
             features = RF_SHAPE(shape.dims[shape.rank - 1]);
    rf_value values[RF_NORMALIZE_VALUES] = { [RF_NORMALIZE_INPUT] = layer->inputs[0].value };
    values[RF_NORMALIZE_MASK] = rf_mask_or_all(g, &layer->inputs[0]);
    values[RF_NORMALIZE_MEAN] = rf_layer_state(layer, "mean", features, rf_init_constant(0));
    values[RF_NORMALIZE_VARIANCE] =
        rf_layer_state(layer, "variance", features, rf_init_constant(1));
    if (!layer->training && !rf_layer_setting(layer, "share"))
        for (size_t i = 0; i < RF_NORMALIZE_VALUES; i++)
            rf_collection_add(g, RF_NORMALIZE_LAYERS, values[i]);

    /* A feature that never varied is only centred, so that another value later is not blown up. */
    rf_value constant = rf_equal(g, values[RF_NORMALIZE_VARIANCE], rf_scalar(g, RF_FLOAT32, 0));
    rf_value variance = rf_add(g, values[RF_NORMALIZE_VARIANCE], rf_cast(g, constant, RF_FLOAT32));
    rf_value centred = rf_subtract(g, values[RF_NORMALIZE_INPUT], values[RF_NORMALIZE_MEAN]);
    out->value = rf_divide(g, centred, rf_sqrt(g, variance));
    return RF_OK;
}

static const rf_layer_type normalize = { .variant = { "normalize", normalize_keys },
                                         .build = build_normalize,
                                         .axes = RF_AXES_KEPT,
                                         .causality = RF_DECODES };
RF_REGISTER_LAYER(normalize)
