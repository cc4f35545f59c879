/* Reductions over axes. Each result is formed by one thread, in an order that the shape fixes, and
 * in the widest type of its kind: int64, double or complex double. */
#ifndef RF_KERNELS_CPU_REDUCE_REDUCE_H
#define RF_KERNELS_CPU_REDUCE_REDUCE_H

#include "rankflow/tensor.h"

/* A NaN wins a maximum or a minimum. Over bools, those two are "any" and "all". The mean of
 * integers drops its fraction. */
typedef enum rf_reduction {
    RF_REDUCE_SUM,
    RF_REDUCE_MEAN,
    RF_REDUCE_PROD,
    RF_REDUCE_MAX,
    RF_REDUCE_MIN,
} rf_reduction;

/* Reduces each axis i for which bit i of `axes` is set. `out` has x's dtype. */
void rf_reduce(rf_reduction reduction, const rf_tensor *x, unsigned axes, void *out, int threads);

/* The position along `axis`, which is not empty, of the first maximum or minimum. NaNs are passed
 * over. `out` has any integer dtype. */
void rf_reduce_to_position(rf_reduction reduction, const rf_tensor *x, int axis,
                           const rf_tensor *out, int threads);

/* For floats. `out` is one element of x's dtype. */
void rf_half_sum_of_squares(const rf_tensor *x, void *out);

#endif
