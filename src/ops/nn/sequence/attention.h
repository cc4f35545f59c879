#ifndef RF_OPS_NN_ATTENTION_H
#define RF_OPS_NN_ATTENTION_H

#include "graph/graph.h"
#include "kernels/common/attention.h"

/* Of a node of RfAttention or RfAttentionGrad, on any device. */
rf_attention_call rf_attention_call_of(const rf_kernel_args *args);

/* What RfAttention without dropout means, in TensorFlow's ops. `in` stands for the node's inputs.
 */
rf_value rf_attention_unfused(rf_graph *g, const rf_node *node, const rf_value *in);

#endif
