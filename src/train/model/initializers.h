/* How a layer's variables start, under Keras's names. */
#ifndef RF_TRAIN_MODEL_INITIALIZERS_H
#define RF_TRAIN_MODEL_INITIALIZERS_H

#include "rankflow.h"
#include "yaml/schema.h"

extern const rf_choices rf_initializer_types;

/* `settings` is a checked variant of those. */
rf_initializer rf_initializer_from(const rf_setting *settings, rf_shape shape, int64_t seed);

#endif
