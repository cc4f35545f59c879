/* Layer norm and RMS norm on the CPU, in float32 or float64. */
#ifndef RF_KERNELS_CPU_REDUCE_LAYER_NORM_H
#define RF_KERNELS_CPU_REDUCE_LAYER_NORM_H

#include "kernels/common/layer_norm.h"
#include "rankflow/tensor.h"

void rf_layer_norm_forward(rf_dtype dtype, const rf_layer_norm_call *n, int threads);

/* Finds the statistics again, which costs little while the row is in the cache. */
size_t rf_layer_norm_scratch_bytes(rf_dtype dtype, const rf_layer_norm_call *n);
void rf_layer_norm_backward(rf_dtype dtype, const rf_layer_norm_call *n, void *scratch,
                            int threads);

#endif
