/* The names in a config's model: what each layer is called, and what it takes as input. */
#ifndef RF_TRAIN_MODEL_LAYER_NAMES_H
#define RF_TRAIN_MODEL_LAYER_NAMES_H

#include "train/config/config.h"

/* Names the unnamed layers as Keras does: dense, dense_1. `layers` is not checked yet, so whatever
 * is malformed is passed over, and it may be NULL. */
rf_status rf_layers_name(rf_pool *pool, rf_setting *layers);

/* Fills in every layer's `input`, checks that all names lead somewhere, and lists config->inputs.
 */
rf_status rf_layers_connect(rf_config *config);

#endif
