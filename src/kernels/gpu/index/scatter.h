/* Combining rows of terms with the rows of a table, with the CPU's bits. */
#ifndef RF_KERNELS_GPU_SCATTER_H
#define RF_KERNELS_GPU_SCATTER_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/index/row_groups.h"

typedef enum rf_gpu_scatter_function {
    RF_SCATTER_SUM, /* starts from zero, rather than from what the table holds */
    RF_SCATTER_REPLACE,
    RF_SCATTER_ADD,
    RF_SCATTER_SUBTRACT,
    RF_SCATTER_MULTIPLY,
    RF_SCATTER_DIVIDE, /* only floats */
    RF_SCATTER_MINIMUM,
    RF_SCATTER_MAXIMUM,
} rf_gpu_scatter_function;

typedef struct rf_gpu_scatter_params {
    rf_gpu_scatter_function function;
    unsigned dtype;
    bool is_scalar; /* one element stands for all terms */
    const void *terms;
    void *table;
    rf_gpu_row_groups rows;
} rf_gpu_scatter_params;

extern const rf_gpu_kernel rf_gpu_scatter;

#endif
