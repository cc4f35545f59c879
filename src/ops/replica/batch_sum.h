/* A sum over all workers that a gradient can pass through. */
#ifndef RF_OPS_REPLICA_BATCH_SUM_H
#define RF_OPS_REPLICA_BATCH_SUM_H

#include "rankflow/graph.h"

/* rf_replica_sum() of `x`. Its gradient is right for an optimizer that weighs the workers by the
 * scalar `examples`, where each minimises the mean over its own. Every worker must run both. */
rf_value rf_batch_sum(rf_graph *g, rf_value x, rf_value examples);

#endif
