/* The config's `train` section. */
#ifndef RF_TRAIN_LOOP_CONFIG_H
#define RF_TRAIN_LOOP_CONFIG_H

#include "train/policy_config.h"

extern const rf_key rf_train_keys[];

#endif
