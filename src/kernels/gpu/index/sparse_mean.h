/* Weighted sums of rows that lie anywhere, with the bits of rf_add_up_rows(). */
#ifndef RF_KERNELS_GPU_SPARSE_MEAN_H
#define RF_KERNELS_GPU_SPARSE_MEAN_H

#include "kernels/common/sum_tree.h"
#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

typedef struct rf_gpu_sparse_mean_params {
    unsigned dtype;
    size_t count; /* of all sums' elements */
    rf_gpu_divisor width;
    rf_row_sums rows;
} rf_gpu_sparse_mean_params;

extern const rf_gpu_kernel rf_gpu_sparse_mean;

#endif
