/* For orthogonal initial values. */
#ifndef RF_OPS_RANDOM_ORTHOGONAL_H
#define RF_OPS_RANDOM_ORTHOGONAL_H

#include "graph/graph.h"

/* Takes x as a matrix whose columns are its last axis, and makes its rows orthonormal, or its
 * columns if they are no more. They must be independent, as random normal ones are. */
rf_value rf_orthonormalize(rf_graph *g, rf_value x);

#endif
