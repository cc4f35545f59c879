/* The dot product of each pair of an example's vectors, as in DLRM. */
#ifndef RF_OPS_NN_PAIR_DOTS_H
#define RF_OPS_NN_PAIR_DOTS_H

#include "graph/graph.h"

/* Each of `vectors` is [batch, n, dim], with its own n, and only the batch may be unknown. Gives
 * [batch, pairs], in the order (1,0), (2,0), (2,1), (3,0) and so on. */
rf_value rf_pair_dots_of(rf_graph *g, const rf_value *vectors, size_t count);

/* What that means, in TensorFlow's ops. */
rf_value rf_pair_dots_unfused(rf_graph *g, const rf_value *vectors, size_t count);

#endif
