#include "train/model/layers/decoding.h"

#include <string.h>

#include "base/spelling.h"
#include "graph/graph.h"

rf_value rf_decoding_state(rf_graph *g, rf_shape shape)
{
    return rf_placeholder(g, NULL, RF_FLOAT32, shape);
}

rf_value rf_decoding_carry(rf_graph *g, rf_decoding *decoding, rf_value state, rf_value next)
{
    return RF_PUSH(decoding->states, (rf_carried_state){ state, next })
               ? next
               : rf_graph_fail(g, RF_ERR_MEMORY);
}

/* What would keep the layer from seeing ahead, or NULL. */
static const char *remedy_for(const rf_setting *layer)
{
    const char *type = rf_setting_text(layer, "layer");
    if (rf_word_in(
            type,
            "flatten max_pool avg_pool global_avg_pool global_avg_pool1d global_max_pool1d") ||
        rf_setting_get(layer, "combiner"))
        return "a layer that keeps the places apart";
    if (strcmp(type, "transformer_block") == 0 && rf_setting_get(layer, "input")->count > 1)
        return "one input";
    if (!rf_setting_integer(layer, "return_sequences", true))
        return "return_sequences: true";
    if (!rf_setting_integer(layer, "causal", true))
        return "causal: true";
    if (rf_setting_integer(layer, "bidirectional", false))
        return "bidirectional: false";
    if (strcmp(type, "conv1d") == 0 && rf_setting_integer(layer, "kernel_size", 0) != 1 &&
        strcmp(rf_setting_text(layer, "padding"), "causal") != 0)
        return "padding: causal";
    return NULL;
}

rf_status rf_layers_check_causal(const rf_config *config)
{
    for (const rf_setting *layer = config->layers->first; layer; layer = layer->next)
        if (remedy_for(layer))
            return RF_SETTING_ERROR(layer,
                                    "the layer \"%s\" sees the tokens that the model is to "
                                    "predict; a language model needs %s there",
                                    rf_setting_text(layer, "name"), remedy_for(layer));
    return RF_OK;
}

static bool decodes(const rf_setting *layer)
{
    const rf_layer_type *type = layer->row;
    if (type->axes == RF_AXES_LOOKED_UP)
        return !rf_setting_get(layer, "padding_id");
    return type->axes == RF_AXES_KEPT || type->axes == RF_AXES_PROJECTED ||
           (type->decodes && rf_setting_get(layer, "input")->count == 1);
}

bool rf_layers_decode(const rf_config *config)
{
    const rf_setting *layer = config->layers->first;
    while (layer && decodes(layer))
        layer = layer->next;
    return !layer;
}
