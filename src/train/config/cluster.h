/* The config's `cluster` section. */
#ifndef RF_TRAIN_CONFIG_CLUSTER_H
#define RF_TRAIN_CONFIG_CLUSTER_H

#include "rankflow/cluster.h"
#include "train/config/config.h"
#include "yaml/schema.h"

extern const rf_key rf_cluster_keys[];

/* Its strings are the config's. */
rf_cluster_options rf_config_cluster_options(const rf_config *config);

#endif
