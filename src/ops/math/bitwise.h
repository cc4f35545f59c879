/* Ops on the bits of integers. */
#ifndef RF_OPS_MATH_BITWISE_H
#define RF_OPS_MATH_BITWISE_H

#include "graph/graph.h"

rf_value rf_bitwise_xor(rf_graph *g, rf_value x, rf_value y);

#endif
