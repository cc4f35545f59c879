#ifndef RF_OPS_MATH_SCAN_H
#define RF_OPS_MATH_SCAN_H

#include "rankflow/graph.h"

/* Each element plus those before it along the axis. */
rf_value rf_cumsum(rf_graph *g, rf_value x, int axis);

#endif
