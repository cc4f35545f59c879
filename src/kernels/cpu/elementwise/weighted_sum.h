/* Sums of whole arrays. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_WEIGHTED_SUM_H
#define RF_KERNELS_CPU_ELEMENTWISE_WEIGHTED_SUM_H

#include "rankflow/tensor.h"

/* out = ((w0 * t0 + w1 * t1) + w2 * t2) + ..., in that order and in the dtype's own precision.
 * Integers take no weights; NULL gives the plain sum. No terms give zeros. `out` may be terms[0],
 * and overlaps no other term. */
void rf_weighted_sum(rf_dtype dtype, const void *const *terms, const double *weights,
                     size_t n_terms, size_t count, void *out);

#endif
