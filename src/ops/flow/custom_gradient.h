#ifndef RF_OPS_FLOW_CUSTOM_GRADIENT_H
#define RF_OPS_FLOW_CUSTOM_GRADIENT_H

#include "ops/flow/flow.h"

/* An IdentityN whose gradient is a function, as tf.custom_gradient leaves in a SavedModel. That
 * takes the gradients of the first outputs, and then the inputs that `captured` lists. Its results
 * are the gradients of the inputs that `targets` lists. */
extern const rf_op_def rf_op_custom_gradient;

/* Whether the node's function only scales each element of the gradients that it takes. Only then
 * does it not matter how the batch is shared out, or by how many examples the loss is divided. */
bool rf_custom_gradient_only_scales(const rf_node *node);

#endif
