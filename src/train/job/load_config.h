/* Reading, overriding, checking and resolving a config. Its keys include those of the layers, the
 * losses and the optimizers. No file that a config names is touched here. */
#ifndef RF_TRAIN_JOB_LOAD_CONFIG_H
#define RF_TRAIN_JOB_LOAD_CONFIG_H

#include "train/config/config.h"

typedef struct rf_override {
    const char *origin; /* what the user typed, for messages */
    const char *key;    /* dotted */
    const char *value;  /* YAML */
} rf_override;

/* Overrides apply in order. Release the config even after a failure of either function. */
rf_status rf_config_load(const char *path, const rf_override *overrides, size_t n_overrides,
                         rf_config *config);
rf_status rf_config_parse(const char *name, const char *text, const rf_override *overrides,
                          size_t n_overrides, rf_config *config);

/* The section of a config that takes this key, or NULL. */
const char *rf_config_section_taking(const char *key);

/* A config with nothing but its `cluster` section, for ranks that train nothing. */
rf_status rf_config_of_cluster(const rf_override *overrides, size_t n_overrides, rf_config *config);

#endif
