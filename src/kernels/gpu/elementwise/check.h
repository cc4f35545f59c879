/* Kernels that only look for faults. */
#ifndef RF_KERNELS_GPU_CHECK_H
#define RF_KERNELS_GPU_CHECK_H

#include "kernels/gpu/dtypes.h"

/* Raises a fault for a float that is not finite, or a bool that is false. Of several, it is any
 * one. The fault's index is its place, the real its value, and the integer *tag, if there is one.
 */
typedef struct rf_gpu_check_params {
    unsigned dtype;
    size_t count;
    const void *x;
    const double *tag;
} rf_gpu_check_params;

extern const rf_gpu_kernel rf_gpu_check;

#endif
