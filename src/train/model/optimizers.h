/* The config's `optimizer`. */
#ifndef RF_TRAIN_MODEL_OPTIMIZERS_H
#define RF_TRAIN_MODEL_OPTIMIZERS_H

#include "rankflow.h"
#include "train/config/config.h"
#include "yaml/schema.h"

extern const rf_choices rf_optimizer_types;

/* For a checked optimizer: checks its groups, and gives each the keys that it inherits. */
rf_status rf_optimizer_resolve_groups(rf_pool *pool, const rf_setting *optimizer);

/* For the graph's trainable variables. Fails as rf_optimizer_create() does. A schedule's epochs
 * have `examples` each. */
rf_optimizer *rf_optimizer_from(rf_graph *g, const rf_config *config, int64_t examples);

#endif
