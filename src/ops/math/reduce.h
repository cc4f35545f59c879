/* Sums that gradients need. */
#ifndef RF_OPS_MATH_REDUCE_H
#define RF_OPS_MATH_REDUCE_H

#include "graph/graph.h"
#include "rankflow/ops.h"

/* rf_reduce_sum(), with an integer tensor of the graph for its axes. */
rf_value rf_sum_over(rf_graph *g, rf_value x, rf_value axes, bool keep_dims);

/* Sums dy over the axes along which x would be repeated to have dy's shape. The result has x's
 * shape, and is dy itself if that is known to have it already. */
rf_value rf_sum_to_shape_of(rf_graph *g, rf_value dy, rf_value x);

/* The same for input `index` of an op that broadcasts its inputs. The other inputs often show that
 * there is nothing to sum, as for [?,10] + [10]. */
rf_value rf_unbroadcast(rf_graph *g, const rf_grad_args *args, size_t index, rf_value dy);

#endif
