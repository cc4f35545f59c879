/* Reductions that are part of other ops. */
#ifndef RF_OPS_GPU_REDUCE_H
#define RF_OPS_GPU_REDUCE_H

#include "graph/gpu_op.h"
#include "kernels/cpu/reduce/reduce.h"

/* For an x of up to so many elements. */
size_t rf_gpu_reduce_scratch_bytes(size_t elements);

/* As rf_reduce(). It uses the start of the call's scratch. */
rf_status rf_gpu_reduce_axes(const rf_gpu_call *call, rf_reduction reduction, const rf_tensor *x,
                             unsigned axes, const rf_tensor *out);

/* The `prepare` of an op that reduces input 0. */
void rf_gpu_prepare_reduction(rf_gpu_call *call);

#endif
