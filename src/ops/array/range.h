#ifndef RF_OPS_ARRAY_RANGE_H
#define RF_OPS_ARRAY_RANGE_H

#include "rankflow/graph.h"

/* rf_range(), with scalars of the graph for its ends. */
rf_value rf_range_between(rf_graph *g, rf_value start, rf_value limit, double delta);

#endif
