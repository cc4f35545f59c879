/* Work on rows of scores, one for each class: softmax, its cross-entropy, and ranks. They mean what
 * those of kernels/cpu/reduce/softmax.h and ranking.h do, but sums are in the scores' own type. */
#ifndef RF_KERNELS_GPU_SOFTMAX_H
#define RF_KERNELS_GPU_SOFTMAX_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/groups.h"

/* A group of threads takes a row. Integer labels are class ids. The first that is out of range is
 * a fault, whose index is its row and whose integer is the label. */
typedef struct rf_gpu_scores {
    unsigned dtype, label_dtype;
    const void *scores, *labels;
    size_t rows, classes;
    rf_gpu_groups groups;
} rf_gpu_scores;

typedef enum rf_gpu_softmax_result {
    RF_GPU_SOFTMAX,
    RF_GPU_LOG_SOFTMAX,
    RF_GPU_CROSS_ENTROPY, /* the only one with labels and losses; `out` is softmax - labels */
} rf_gpu_softmax_result;

typedef struct rf_gpu_softmax_params {
    rf_gpu_scores in;
    rf_gpu_softmax_result result;
    void *out, *losses;
} rf_gpu_softmax_params;

extern const rf_gpu_kernel rf_gpu_softmax;

typedef struct rf_gpu_top_k_params {
    rf_gpu_scores in;
    const void *k; /* of the labels' dtype */
    bool *out;
} rf_gpu_top_k_params;

extern const rf_gpu_kernel rf_gpu_in_top_k;

#endif
