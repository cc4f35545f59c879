/* Sums and weighted means of whole arrays, with the bits of rf_weighted_sum(). */
#ifndef RF_KERNELS_GPU_WEIGHTED_SUM_H
#define RF_KERNELS_GPU_WEIGHTED_SUM_H

#include "kernels/gpu/dtypes.h"

#define RF_GPU_MOST_TERMS 32 /* in one pass */

/* A fault's integer. Its index is the term, and its real the weight or the element. */
enum {
    RF_GPU_BAD_WEIGHT,
    RF_GPU_TERM_NOT_FINITE,
    RF_GPU_SUM_NOT_FINITE,
};

/* One pass, over the terms from `first_term` on. A later pass goes on from what is in `out`. Each
 * term counts by its weight over the total of all weights, and one of weight 0 is not read. */
typedef struct rf_gpu_sum_params {
    unsigned dtype;
    int n_terms;
    size_t first_term, count;
    bool is_last, is_weighted, must_be_finite;
    double *total; /* of the weights, where there is more than one pass; otherwise NULL */
    void *out;
    const void *terms[RF_GPU_MOST_TERMS];
    const double *weights[RF_GPU_MOST_TERMS];
} rf_gpu_sum_params;

extern const rf_gpu_kernel rf_gpu_weighted_sum;

/* Adds a pass's weights to `total`, or starts that. Takes one block. */
extern const rf_gpu_kernel rf_gpu_add_weights;

#endif
