#ifndef RF_OPS_ARRAY_SLICE_H
#define RF_OPS_ARRAY_SLICE_H

#include "rankflow/graph.h"

/* The part of `whole` that starts at the integer vector `begin` and has the shape of `like`. */
rf_value rf_slice_like(rf_graph *g, rf_value whole, rf_value begin, rf_value like);

#endif
