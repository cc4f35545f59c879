/* Reading, overriding, checking and resolving a config. Its keys include those of the layers, the
 * losses and the optimizers. No file that a config names is touched here. */
#ifndef RF_TRAIN_JOB_LOAD_CONFIG_H
#define RF_TRAIN_JOB_LOAD_CONFIG_H

#include "train/config/config.h"
#include "train/job/overrides.h"

/* Overrides apply in order. Release the config even after a failure of either function. */
rf_status rf_config_load(const char *path, const rf_override *overrides, size_t n_overrides,
                         rf_config *config);
rf_status rf_config_parse(const char *name, const char *text, const rf_override *overrides,
                          size_t n_overrides, rf_config *config);

/* A config with nothing but its `cluster` section, for ranks that train nothing. */
rf_status rf_config_of_cluster(const rf_override *overrides, size_t n_overrides, rf_config *config);

#endif
