/* Flipping and shifting images, with the meaning and the bits of kernels/cpu/image/warp.h. */
#ifndef RF_KERNELS_GPU_WARP_H
#define RF_KERNELS_GPU_WARP_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

/* A shift that is too large is a fault, which holds its place and its value. */
typedef struct rf_gpu_warp_params {
    unsigned dtype;
    int fill_mode;
    bool adjoint;
    double fill_value;
    size_t count, images;
    rf_gpu_divisor height, width, channels;
    const uint8_t *flips;
    const double *shifts;
    const void *in;
    void *out;
} rf_gpu_warp_params;

extern const rf_gpu_kernel rf_gpu_warp;

#endif
