/* Reductions over axes, in an order that the shape fixes. Floats are combined in their own type,
 * and integers in int64. Otherwise they mean what those of kernels/cpu/reduce/reduce.h do. */
#ifndef RF_KERNELS_GPU_REDUCE_H
#define RF_KERNELS_GPU_REDUCE_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/groups.h"
#include "kernels/gpu/layout.h"

typedef enum rf_gpu_reduction {
    RF_GPU_SUM,
    RF_GPU_SUM_OF_SQUARES, /* of floats */
    RF_GPU_PRODUCT,
    RF_GPU_MAX,
    RF_GPU_MIN,
    RF_GPU_ARG_MAX, /* these two are for rf_gpu_find, and the others for rf_gpu_reduce */
    RF_GPU_ARG_MIN,
} rf_gpu_reduction;

/* The best term so far. The greatest key wins, and then the lowest position. */
typedef struct rf_gpu_candidate {
    int64_t key, position;
} rf_gpu_candidate;

#define RF_GPU_CANDIDATES 0U /* stands for their dtype */

/* A group of threads takes one of the `splits` shares of an output's terms, of which there is at
 * least one. So `out` is [outputs, splits], and the kernel takes tiles x splits blocks. */
typedef struct rf_gpu_reduce_params {
    rf_gpu_reduction reduction;
    unsigned dtype, out_dtype;
    const void *x;
    void *out;
    size_t divisor; /* of each result */
    size_t splits;
    rf_gpu_divisor tiles; /* the blocks that it takes to have a group for each output */
    rf_gpu_groups groups;
    rf_gpu_layout outputs, terms; /* in elements of x */
} rf_gpu_reduce_params;

extern const rf_gpu_kernel rf_gpu_reduce, rf_gpu_find;

#endif
