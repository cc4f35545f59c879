/* Weighted sums of rows that lie anywhere, with the bits of rf_add_scaled_rows(). */
#ifndef RF_KERNELS_GPU_SPARSE_MEAN_H
#define RF_KERNELS_GPU_SPARSE_MEAN_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

typedef struct rf_gpu_scaled_row {
    const void *data;
    double scale;
} rf_gpu_scaled_row;

/* The row at sums[g] adds up the terms that `starts` and `order` give it, as in rf_gpu_row_groups.
 * It has at least one. */
typedef struct rf_gpu_sparse_mean_params {
    unsigned dtype;
    size_t count; /* of all sums' elements */
    rf_gpu_divisor width;
    const rf_gpu_scaled_row *terms;
    const size_t *starts, *order;
    void *const *sums;
} rf_gpu_sparse_mean_params;

extern const rf_gpu_kernel rf_gpu_sparse_mean;

#endif
