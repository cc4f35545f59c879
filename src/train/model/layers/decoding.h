/* Decoding: running a language model on one new place, [1, 1, width], of one text.
 *
 * A layer that is RF_DECODES and works place by place need do nothing. One that looks back keeps
 * what it needs of the earlier places in states: attention its keys and values, and a recurrent
 * layer its hidden state. A run feeds each state, and fetches what the next run is to feed. */
#ifndef RF_TRAIN_MODEL_LAYERS_DECODING_H
#define RF_TRAIN_MODEL_LAYERS_DECODING_H

#include "train/model/layers/layer.h"

typedef struct rf_carried_state {
    rf_value fed, next;
} rf_carried_state;

typedef struct rf_decoding {
    int64_t window;
    rf_value position;                  /* of the new place: an int64 scalar below `window` */
    RF_VECTOR(rf_carried_state) states; /* release with free() */
} rf_decoding;

/* Builders. A state is float32, and zeros at position 0. The second returns `next`. */
rf_value rf_decoding_state(rf_graph *g, rf_shape shape);
rf_value rf_decoding_carry(rf_graph *g, rf_decoding *decoding, rf_value state, rf_value next);

/* Together they refuse a layer of a language model unless it is known not to see ahead. The first
 * comes before the layer is built. By the second, axis 1 of every output is the window's places. */
rf_status rf_layer_check_causal(const rf_layer *layer);
rf_status rf_layer_check_places(const rf_layer_output *out, int64_t length);

/* Whether all the layers, which are causal, can decode. */
bool rf_layers_decode(const rf_config *config);

#endif
