/* The config's `train` and `checkpoint` sections. */
#ifndef RF_TRAIN_LOOP_CONFIG_H
#define RF_TRAIN_LOOP_CONFIG_H

#include "train/schema.h"

extern const rf_key rf_train_keys[], rf_checkpoint_keys[];

#endif
