#ifndef RF_OPS_NN_ACTIVATION_H
#define RF_OPS_NN_ACTIVATION_H

#include "graph/op.h"

/* x < 0 ? 0 : x, which keeps a NaN and a negative zero. A fused form must give the same bits. */
extern const rf_op_def rf_op_relu;

/* Inputs: dy, and the result y of the Relu. Gives y > 0 ? dy : 0. */
extern const rf_op_def rf_op_relu_grad;

#endif
