/* Reading, overriding, checking and resolving a config. Its keys include those of the layers, the
 * losses and the optimizers. No file that a config names is touched here. */
#ifndef RF_TRAIN_JOB_LOAD_CONFIG_H
#define RF_TRAIN_JOB_LOAD_CONFIG_H

#include "train/config/config.h"
#include "train/job/overrides.h"

/* From a program's texts KEY=VALUE, which they borrow. There is room for one more. */
rf_status rf_overrides_read(const char *const *settings, size_t count, rf_pool *pool,
                            rf_override **out);

/* Overrides apply in order. Release the config even after a failure of any of these. */
rf_status rf_config_load(const char *path, const rf_override *overrides, size_t n_overrides,
                         rf_config *config);
/* Its relative paths start from the current folder, and not from the file's. */
rf_status rf_config_load_here(const char *path, const rf_override *overrides, size_t n_overrides,
                              rf_config *config);
rf_status rf_config_parse(const char *name, const char *text, const rf_override *overrides,
                          size_t n_overrides, rf_config *config);

/* A config with nothing but its `cluster` section, for ranks that train nothing. */
rf_status rf_config_of_cluster(const rf_override *overrides, size_t n_overrides, rf_config *config);

#endif
