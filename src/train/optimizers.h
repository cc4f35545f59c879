/* The config's `optimizer`. */
#ifndef RF_TRAIN_OPTIMIZERS_H
#define RF_TRAIN_OPTIMIZERS_H

#include "rankflow.h"
#include "train/schema.h"

extern const rf_choices rf_optimizer_types;

/* `settings` is a checked variant of those. Fails as rf_optimizer_create() does. */
rf_optimizer *rf_optimizer_from(rf_graph *g, const rf_setting *settings);

#endif
