/* Weight prefetch. A worker keeps a copy of a variable, in a prefetch buffer, from one run of a
 * plan to the next.
 *
 * A server's link is idle outwards while gradients come in. So it sends each chunk back as soon as
 * it has updated it, and the next run finds the variable on the worker already. A run still begins
 * with a Send of each shard. If the prefetch buffer is current, that is cut to its first element,
 * which changes nothing: see runtime/executor/weight_prefetch.h. */
#ifndef RF_COMPILE_PASSES_WEIGHT_PREFETCH_H
#define RF_COMPILE_PASSES_WEIGHT_PREFETCH_H

#include "graph/graph.h"

/* (buffer, rows), with RF_FIRST_ELEMENT_ATTR. No kernel: the rows are received in their place. */
extern const rf_op_def rf_op_refresh;

/* The RfShard that `node` is, or is the bfloat16 form of; otherwise NULL. */
const rf_node *rf_shard_behind(const rf_node *node);

/* Whether a Send fills a prefetch buffer, and so moves only one element in a steady step. */
bool rf_send_is_prefetched(const rf_node *send);

#endif
