/* The inputs that a checked config's `data` and `inputs` describe. */
#ifndef RF_TRAIN_CONFIG_INPUTS_H
#define RF_TRAIN_CONFIG_INPUTS_H

#include "train/config/config.h"

rf_status rf_inputs_read_csv_options(rf_config *config);

/* Adds the input to the config's, unless it is there. `layer` takes it, or is NULL. */
rf_status rf_inputs_use(rf_config *config, const rf_setting *name, const rf_setting *layer);

/* One that is in use, or NULL. */
rf_input_files *rf_inputs_find(const rf_config *config, const char *name);

/* Whether it is in use, or data.train or `inputs` names it. */
bool rf_inputs_have(const rf_config *config, const char *name);

/* The one input that they name beside the target or, if they name none, the one such array in the
 * training data. Otherwise NULL. */
rf_status rf_inputs_only_feature(rf_config *config, const char **out);

#endif
