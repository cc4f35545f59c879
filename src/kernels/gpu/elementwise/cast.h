/* Conversions between dtypes, with the CPU's bits. */
#ifndef RF_KERNELS_GPU_CAST_H
#define RF_KERNELS_GPU_CAST_H

#include "kernels/gpu/dtypes.h"

typedef struct rf_gpu_cast_params {
    unsigned from, to;
    size_t count;
    const void *x;
    void *out;
} rf_gpu_cast_params;

/* As rf_loop_cast_to(). */
extern const rf_gpu_kernel rf_gpu_cast;

/* Converts by way of bfloat16. Each end is a float32, or an int16 that holds such a number. */
extern const rf_gpu_kernel rf_gpu_cast_bfloat16;

#endif
