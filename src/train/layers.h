/* The kinds of layer: each one's keys, and how it adds itself to a graph. */
#ifndef RF_TRAIN_LAYERS_H
#define RF_TRAIN_LAYERS_H

#include "rankflow.h"
#include "train/schema.h"

#define RF_MAX_LAYERS 2000
#define RF_MAX_LAYER_INPUTS 256

/* What flows between layers: float32 [batch, ...], with at least one axis after the batch. */
typedef struct rf_layer_output {
    rf_value value;
    const char *activation; /* the one that was applied last, or "linear" */
    rf_value logits;        /* the value before it */
} rf_layer_output;

/* A layer that is being built, inside the scope of its variables. */
typedef struct rf_layer {
    rf_graph *g;
    const rf_setting *settings;
    const char *owner; /* the layer whose variables it uses; usually its own name */
    int64_t seed;      /* the config's */
    const rf_layer_output *inputs;
    size_t n_inputs;
} rf_layer;

typedef struct rf_layer_type {
    rf_variant variant;
    /* Sets out->value, or all of *out. It may leave a builder's failure in the graph. */
    rf_status (*build)(const rf_layer *layer, rf_layer_output *out);
    bool merges; /* takes two or more inputs, rather than one */
} rf_layer_type;

extern const rf_choices rf_layer_types;

/* The elements per example of a shape [batch, ...]. */
int64_t rf_example_size(rf_shape shape);

#endif
