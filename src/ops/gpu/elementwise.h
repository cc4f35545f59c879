/* Element-wise work that is part of other ops. */
#ifndef RF_OPS_GPU_ELEMENTWISE_H
#define RF_OPS_GPU_ELEMENTWISE_H

#include "graph/gpu_op.h"
#include "kernels/gpu/elementwise/broadcast.h"

/* `in` is two tensors that broadcast to `out`, which may be one of them. */
rf_status rf_gpu_combine(const rf_gpu_call *call, rf_gpu_binary_function function,
                         const rf_tensor *in, const rf_tensor *out);

rf_status rf_gpu_relu_in_place(const rf_gpu_call *call, const rf_tensor *x);

/* A `supports`: whether output 0 is a float. */
bool rf_gpu_makes_floats(const rf_node *node);

#endif
