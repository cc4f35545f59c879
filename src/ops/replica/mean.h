/* Sums and means over all workers, or over all parts of a batch. */
#ifndef RF_OPS_REPLICA_MEAN_H
#define RF_OPS_REPLICA_MEAN_H

#include "graph/graph.h"

extern const rf_op_def rf_op_replica_sum, rf_op_replica_mean;

/* For plans. Each takes a list of terms, each followed by its weight, a float64 scalar. A term of
 * weight 0 is not read, and may be a scalar unless it is the first. */
extern const rf_op_def rf_op_weighted_sum;

/* These stand in for the two above, with the attribute `parts`. Each worker gives one term for each
 * of its subtrees: the weighted sum of that subtree's parts, and the total of their weights. */
extern const rf_op_def rf_op_parts_sum, rf_op_parts_mean;

/* These two stand in for a mean whose terms hubs add up. The first gives the total of all workers'
 * weights. The second takes one term from each worker, and the factor that it still needs. */
extern const rf_op_def rf_op_weight_total, rf_op_shares_sum;

/* On a sum of a list: the rows of its result. A term that a hub has added to another has none. */
#define RF_FULL_ROWS_ATTR "full_rows"

/* rf_replica_mean() of `x`, a mean over this worker's examples. Its gradient is right for an
 * optimizer that weighs the workers by the same `examples`. Every worker must run both. */
rf_value rf_batch_mean(rf_graph *g, rf_value x, rf_value examples);

#endif
