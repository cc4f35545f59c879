/* The keys of the config's `data` and `inputs`. */
#ifndef RF_TRAIN_CONFIG_INPUTS_KEYS_H
#define RF_TRAIN_CONFIG_INPUTS_KEYS_H

#include "data/batching/dataset.h"
#include "yaml/schema.h"

#define RF_MAX_LIST_ITEMS 100000 /* files, columns or categories */

extern const rf_key rf_data_keys[];
rf_check rf_check_inputs;

/* Of a checked entry of `inputs`, or NULL. Without a `type`, its other keys tell. */
rf_input_type rf_input_type_of(const rf_setting *entry, rf_input_type otherwise);

rf_truncation rf_input_truncation_of(const rf_setting *entry);
rf_token_kind rf_input_tokens_of(const rf_setting *entry);

#endif
