#ifndef RF_OPS_ARRAY_SLICE_H
#define RF_OPS_ARRAY_SLICE_H

#include "kernels/cpu/copy.h"
#include "rankflow/graph.h"

/* The part of `whole` that starts at the integer vector `begin` and has the shape of `like`. */
rf_value rf_slice_like(rf_graph *g, rf_value whole, rf_value begin, rf_value like);

/* `whole`, seen from the corner whose place along axis i is element i * step of `offsets`. */
rf_strided rf_view_from_corner(const rf_tensor *whole, const rf_tensor *offsets, size_t step);

#endif
