#ifndef RF_OPS_ARRAY_TRANSPOSE_H
#define RF_OPS_ARRAY_TRANSPOSE_H

#include "rankflow/graph.h"

/* x, with its axes [first, end) moved before all others. Both are int64 scalars. */
rf_value rf_axes_to_front(rf_graph *g, rf_value x, rf_value first, rf_value end);

#endif
