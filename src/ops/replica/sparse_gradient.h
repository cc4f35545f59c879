/* Gradients on their way to an update, which for a table are only the rows that a step touched. */
#ifndef RF_OPS_REPLICA_SPARSE_GRADIENT_H
#define RF_OPS_REPLICA_SPARSE_GRADIENT_H

#include "graph/graph.h"

/* Dense: `values` has the variable's shape, and `ids` is RF_NONE.
 * Sparse: values[i] is the gradient of row ids[i]. The ids are distinct, and their number is known
 * only in the run. */
typedef struct rf_slices {
    rf_value values, ids;
} rf_slices;

/* Sparse if `variable` is a table and `gradient` is what rf_gradients() makes of lookups alone.
 * Sums repeated ids, on the worker: call it outside any colocation. */
rf_slices rf_slices_of(rf_graph *g, rf_value variable, rf_value gradient);

/* The mean over all workers, weighted by a float64 scalar. It is made beside `variable`, shard by
 * shard.
 *
 * A sparse mean is shared out: each id goes to the first worker that has it. So it is good only for
 * element-wise ops with scalars, a gather from `variable` by its ids, rf_global_norm(), and an
 * update with RF_ONCE_ATTR, which applies every worker's share. */
rf_slices rf_slices_replica_mean(rf_graph *g, rf_value variable, rf_slices gradient,
                                 rf_value weight);

/* The float64 root of the sum of all squares, with the same bits however the gradients are cut.
 * `are_means` says that they come from rf_slices_replica_mean(). Call it outside any colocation. */
rf_value rf_global_norm(rf_graph *g, const rf_slices *gradients, size_t count, bool are_means);

#endif
