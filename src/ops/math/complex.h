#ifndef RF_OPS_MATH_COMPLEX_H
#define RF_OPS_MATH_COMPLEX_H

#include "rankflow/graph.h"

/* The magnitudes of a complex tensor, as floats. */
rf_value rf_complex_abs(rf_graph *g, rf_value x);

#endif
