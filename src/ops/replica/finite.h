/* Ending a training step whose loss or gradient is not finite, with RF_ERR_NOT_FINITE. */
#ifndef RF_OPS_REPLICA_FINITE_H
#define RF_OPS_REPLICA_FINITE_H

#include "graph/graph.h"

/* Fails with "WHAT is NaN on rank RANK", or "infinite", unless all of the float tensor is finite.
 */
rf_status rf_require_finite(const rf_tensor *tensor, const char *what, int64_t rank);

/* A node that does so as soon as `x` exists. `rank` is a float64 scalar. */
rf_value rf_assert_finite(rf_graph *g, rf_value x, const char *what, rf_value rank);

/* rf_replica_mean(), which does so for each worker's `x`. It looks at the mean while that is in the
 * cache, which saves a pass over each gradient. */
rf_value rf_replica_finite_mean(rf_graph *g, rf_value x, rf_value weight, const char *what);

#endif
