/* Layer norm and RMS norm. Sums are in the data's own type, in an order that the shape fixes. */
#ifndef RF_KERNELS_GPU_LAYER_NORM_H
#define RF_KERNELS_GPU_LAYER_NORM_H

#include "kernels/common/layer_norm.h"
#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/groups.h"

typedef struct rf_gpu_layer_norm_params {
    unsigned dtype;
    rf_layer_norm_call n;
    rf_gpu_groups groups;
    /* For the gradient. */
    void *statistics; /* [rows, 2]: the mean and r */
    size_t splits;
    void *partial_sums; /* [splits, 2, columns]: of dscale and doffset */
} rf_gpu_layer_norm_params;

/* A group takes a row. It sets y; or, if there is a dy, dx and the statistics. */
extern const rf_gpu_kernel rf_gpu_layer_norm;

/* A group takes a column's rows in one split. Each split has a block for each tile of columns. */
extern const rf_gpu_kernel rf_gpu_layer_norm_split_sums;

/* A thread takes a column, and adds its splits up into dscale and doffset. */
extern const rf_gpu_kernel rf_gpu_layer_norm_sums;

#endif
