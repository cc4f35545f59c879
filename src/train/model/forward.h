/* A config's layers as a graph: a path that evaluates and a path that trains, over the same
 * variables. They share their nodes up to the first layer that differs, such as a dropout. */
#ifndef RF_TRAIN_MODEL_FORWARD_H
#define RF_TRAIN_MODEL_FORWARD_H

#include "train/config/config.h"
#include "train/model/layers/layer.h"

typedef struct rf_forward_input {
    const rf_input *source;
    rf_value fed, items; /* as in rf_layer_output */
} rf_forward_input;

/* A head's output on both paths. */
typedef struct rf_head_output {
    rf_layer_output evaluation, training; /* the same unless `paths_differ` */
    bool paths_differ;
} rf_head_output;

typedef struct rf_forward {
    rf_head_output heads[RF_MAX_HEADS];
    const rf_value *layer_outputs; /* of each layer in evaluation; the graph owns them */

    /* For training steps. Each is RF_NONE where no layer needs it. */
    rf_value step_and_worker; /* a placeholder to feed: int64 [2] */
    rf_value penalty;         /* a scalar to add to the loss */
    rf_value updates;         /* a node to run */

    uint32_t graph_checksum; /* of what is used of an imported graph */
    const char *caveat;      /* NULL, or a line on what that trains as; the graph owns it */
} rf_forward;

/* `inputs` has every data input that a layer names. */
rf_status rf_forward_build(rf_graph *g, const rf_config *config, const rf_forward_input *inputs,
                           size_t n_inputs, rf_forward *out);

/* Adds a path that evaluates a config's only input, over the variables that rf_forward_build() has
 * made. `decoding` is NULL, or as in layers/decoding.h. *out is the first head's output. */
rf_status rf_forward_build_again(rf_graph *g, const rf_config *config, rf_forward_input input,
                                 struct rf_decoding *decoding, rf_layer_output *out);

#endif
