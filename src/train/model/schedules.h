/* The config's `optimizer.schedule`. */
#ifndef RF_TRAIN_MODEL_SCHEDULES_H
#define RF_TRAIN_MODEL_SCHEDULES_H

#include "rankflow.h"
#include "train/config/config.h"
#include "yaml/schema.h"

rf_check rf_check_rate_schedule;

/* A builder: `rate` under a checked schedule, at the global step. Epochs become steps as if the
 * whole run had the config's batch size, with `examples` in each epoch. */
rf_value rf_rate_from(rf_graph *g, const rf_config *config, const rf_setting *schedule, double rate,
                      int64_t examples);

#endif
