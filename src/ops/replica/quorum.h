/* Backup workers: a synchronous step that goes on with the first workers to have their gradients.
 *
 * The gate is one node on one server, so all shards agree on who takes part. It fails the run
 * of any later worker with RF_ERR_LATE. That failure reaches the worker's other partitions as any
 * failure does, and they pass by the joint nodes, which wait for just the quorum. */
#ifndef RF_OPS_REPLICA_QUORUM_H
#define RF_OPS_REPLICA_QUORUM_H

#include "graph/graph.h"

typedef struct rf_quorum {
    rf_value state; /* a float64 [2] variable, zero before step 0 */
    rf_value step;  /* a float64 scalar: the one whose variables this worker has read */
    int size;       /* 0 to wait for all workers, without a gate */
} rf_quorum;

/* Adds the gate after the nodes `after`, and opens a scope whose joint nodes follow it. */
rf_graph *rf_scope_quorum(rf_graph *g, const rf_quorum *quorum, const rf_value *after,
                          size_t count);

#endif
