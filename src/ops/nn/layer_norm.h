#ifndef RF_OPS_NN_LAYER_NORM_H
#define RF_OPS_NN_LAYER_NORM_H

#include "graph/graph.h"
#include "kernels/common/layer_norm.h"

/* Of a node of RfLayerNorm, RfRmsNorm or their gradients, on any device. */
rf_layer_norm_call rf_layer_norm_call_of(const rf_kernel_args *args);

/* What the first two mean, in TensorFlow's ops. `in` stands for the node's inputs. */
rf_value rf_layer_norm_unfused(rf_graph *g, const rf_node *node, const rf_value *in);

#endif
