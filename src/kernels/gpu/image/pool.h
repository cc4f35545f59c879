/* Pooling of floats, with the meaning and the bits of kernels/cpu/image/pool.h. */
#ifndef RF_KERNELS_GPU_POOL_H
#define RF_KERNELS_GPU_POOL_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

/* Window o covers `taps` pixels from o * stride - before on. */
typedef struct rf_gpu_pool_axis {
    rf_gpu_divisor in, out, stride;
    int64_t taps, before;
} rf_gpu_pool_axis;

typedef struct rf_gpu_pool_params {
    unsigned dtype;
    bool takes_maxima; /* or else means */
    size_t count;      /* of the elements that the kernel makes */
    rf_gpu_divisor channels;
    rf_gpu_pool_axis down, across;
    const void *x, *dy;
    void *y, *dx;
} rf_gpu_pool_params;

extern const rf_gpu_kernel rf_gpu_pool, rf_gpu_pool_grad;

#endif
