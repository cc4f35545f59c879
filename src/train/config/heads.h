/* The config's `loss`: one head, or a list of them. */
#ifndef RF_TRAIN_CONFIG_HEADS_H
#define RF_TRAIN_CONFIG_HEADS_H

#include "train/config/config.h"

#define RF_MAX_OUTPUT_NAME 48 /* among several heads, whose scores are named after it */

/* Fills in config->heads from the checked tree. */
rf_status rf_heads_read(rf_config *config);

/* Adds the inputs that the losses take, such as targets, to those in use. */
rf_status rf_heads_use_inputs(rf_config *config);

/* The head of that output, or NULL. */
const rf_head *rf_heads_find(const rf_config *config, const char *output);

/* Makes that layer the model's output, and only the inputs that it needs its features. NULL changes
 * nothing. */
rf_status rf_config_choose_layer(rf_config *config, const char *name);

#endif
