/* Batch normalisation of the columns of a float matrix, as in kernels/cpu/reduce/batch_norm.h. Each
 * direction sums down the columns, works out each column's coefficients, and applies those. */
#ifndef RF_KERNELS_GPU_BATCH_NORM_H
#define RF_KERNELS_GPU_BATCH_NORM_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/groups.h"
#include "kernels/gpu/layout.h"

typedef struct rf_gpu_norm_matrix {
    unsigned dtype;
    size_t rows;
    rf_gpu_divisor columns;
    const void *x, *dy; /* dy is NULL going forward */
} rf_gpu_norm_matrix;

/* Gives [splits, 2, columns]: the sums of u and of u * v, where v is x - centre, and u is dy or
 * else v. Takes tiles x splits blocks. */
typedef struct rf_gpu_norm_sums_params {
    rf_gpu_norm_matrix in;
    const void *centre;
    double *sums;
    size_t splits;
    rf_gpu_divisor tiles;
    rf_gpu_groups groups;
} rf_gpu_norm_sums_params;

extern const rf_gpu_kernel rf_gpu_norm_sums;

/* As rf_normalization_total(), from sums whose centre was the first row. */
typedef struct rf_gpu_norm_totals_params {
    rf_gpu_norm_matrix in;
    const double *sums;
    double *totals;
} rf_gpu_norm_totals_params;

extern const rf_gpu_kernel rf_gpu_norm_totals;

/* out = (x - mean) * slope + intercept + dy * gain, without the terms that lack a vector. */
typedef struct rf_gpu_norm_map_params {
    rf_gpu_norm_matrix in;
    const void *mean;
    void *slope, *intercept, *gain, *out;
} rf_gpu_norm_map_params;

extern const rf_gpu_kernel rf_gpu_norm_map;

/* Sets FusedBatchNorm's vectors, and the map's slope. The statistics come from `sums` as above, or
 * from `totals`, or else they are the old estimates. Takes at least one block. */
typedef struct rf_gpu_norm_forward_params {
    rf_gpu_norm_matrix in;
    double epsilon, factor;
    const double *sums, *totals;
    const void *scale, *old_mean, *old_variance;
    void *new_mean, *new_variance, *mean, *variance, *slope;
    void *reserved; /* a scalar, or NULL */
} rf_gpu_norm_forward_params;

extern const rf_gpu_kernel rf_gpu_norm_forward;

/* Sets the gradients of the vectors and the map's coefficients, from sums whose centre was the
 * mean. */
typedef struct rf_gpu_norm_backward_params {
    rf_gpu_norm_map_params map;
    double epsilon;
    const double *sums;
    const void *scale, *variance;
    void *dscale, *doffset;
} rf_gpu_norm_backward_params;

extern const rf_gpu_kernel rf_gpu_norm_backward;

#endif
