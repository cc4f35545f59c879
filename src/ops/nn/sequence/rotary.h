#ifndef RF_OPS_NN_ROTARY_H
#define RF_OPS_NN_ROTARY_H

#include "graph/graph.h"

/* What RfRotary means, in TensorFlow's ops. `in` stands for the node's inputs. */
rf_value rf_rotary_unfused(rf_graph *g, const rf_node *node, const rf_value *in);

#endif
