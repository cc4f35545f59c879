/* A cluster's options, for those who open a network without the rest. */
#ifndef RF_RUNTIME_RANK_CLUSTER_H
#define RF_RUNTIME_RANK_CLUSTER_H

#include "rankflow/cluster.h"
#include "transport/network.h"

/* With the defaults filled in. Its strings are those of `options`. */
rf_network_config rf_cluster_network_config(const rf_cluster_options *options);

#endif
