/* The config's `train` section. */
#ifndef RF_TRAIN_CONFIG_TRAIN_H
#define RF_TRAIN_CONFIG_TRAIN_H

#include "train/config/checkpoint.h"

extern const rf_key rf_train_keys[];

#endif
