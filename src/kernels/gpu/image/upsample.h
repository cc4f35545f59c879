/* Upsampling along one axis, and its adjoint, with the CPU's bits: a thread for each result. */
#ifndef RF_KERNELS_GPU_UPSAMPLE_H
#define RF_KERNELS_GPU_UPSAMPLE_H

#include "kernels/common/upsample.h"
#include "kernels/gpu/dtypes.h"

extern const rf_gpu_kernel rf_gpu_upsample, rf_gpu_upsample_adjoint;

#endif
