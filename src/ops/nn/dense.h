/* Products along the last axis of a tensor of any rank. */
#ifndef RF_OPS_NN_DENSE_H
#define RF_OPS_NN_DENSE_H

#include "rankflow/graph.h"

/* Gives x the first `kept` dimensions of `like`, and then those of `rest`, which are known. */
rf_value rf_reshape_after(rf_graph *g, rf_value x, rf_value like, int kept, rf_shape rest);

/* x @ kernel + bias, as one product of matrices. The bias may be RF_NONE. The rank of x is known,
 * and so is the kernel's shape. */
rf_value rf_project(rf_graph *g, rf_value x, rf_value kernel, bool transpose_kernel, rf_value bias);

#endif
