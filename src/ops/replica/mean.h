/* A mean over all workers that a gradient can pass through. */
#ifndef RF_OPS_REPLICA_MEAN_H
#define RF_OPS_REPLICA_MEAN_H

#include "graph/graph.h"

/* rf_replica_mean() of `x`, a mean over this worker's examples. Its gradient is right for an
 * optimizer that weighs the workers by the same `examples`. Every worker must run both. */
rf_value rf_batch_mean(rf_graph *g, rf_value x, rf_value examples);

#endif
