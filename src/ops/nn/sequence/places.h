/* The numbers of a sequence's places. */
#ifndef RF_OPS_NN_PLACES_H
#define RF_OPS_NN_PLACES_H

#include "rankflow/graph.h"

/* int64 [length]: where the places along axis 1 of x stand, if the first is at `first`, an integer
 * scalar or RF_NONE for 0. */
rf_value rf_places(rf_graph *g, rf_value x, rf_value first);

/* int32 [batch, length]: how many real places come before a real one, and 0 at padding. So padding
 * may stand anywhere. */
rf_value rf_real_places(rf_graph *g, rf_value mask);

#endif
