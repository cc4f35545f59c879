/* The config's `logging` section. */
#ifndef RF_TRAIN_LOGGING_CONFIG_H
#define RF_TRAIN_LOGGING_CONFIG_H

#include "train/schema.h"

extern const rf_key rf_logging_keys[];

#endif
