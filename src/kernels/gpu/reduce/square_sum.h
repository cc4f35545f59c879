/* The global norm's exact sums, with the CPU's bits. See kernels/common/exact_sum.h. */
#ifndef RF_KERNELS_GPU_SQUARE_SUM_H
#define RF_KERNELS_GPU_SQUARE_SUM_H

#include "kernels/common/exact_sum.h"
#include "kernels/gpu/dtypes.h"

#define RF_GPU_MOST_SQUARE_ROWS (RF_BLOCK_THREADS / RF_SQUARE_LANES)

/* Adds each row's sum of squares to `digits`. Any number of blocks will do. */
typedef struct rf_gpu_square_sum_params {
    unsigned dtype;
    int row_shift; /* a block takes 2^row_shift rows at a time, at most RF_GPU_MOST_SQUARE_ROWS */
    size_t rows, width;
    const void *x;
    int64_t *digits;
} rf_gpu_square_sum_params;

extern const rf_gpu_kernel rf_gpu_square_sum;

typedef struct rf_gpu_root_params {
    const int64_t *digits;
    double *root;
} rf_gpu_root_params;

extern const rf_gpu_kernel rf_gpu_root_of_sum; /* takes one block */

#endif
