/* Optimizer updates, in place and in one pass, for float32 and float64. Gradient descent,
 * momentum, Adagrad, plain RMSProp and Adam also take complex numbers.
 *
 * Each element's result depends on that element alone, so a tensor may be updated in pieces.
 * Denormal numbers count as zero: decaying state ends up among them, and they are slow. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H
#define RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H

#include "kernels/common/update_rule.h"
#include "rankflow/tensor.h"

typedef struct rf_update {
    rf_update_rule rule;
    rf_dtype dtype;
    void *variable, *slots[RF_MAX_SLOTS];
    const void *gradient;
    double _Complex scalars[RF_UPDATE_SCALARS];
    bool nesterov;
    bool keeps_slots; /* Adagrad: leaves the sum of squares as it is */
} rf_update;

void rf_update_elements(const rf_update *update, size_t count, int threads);

/* Applies row i of the gradient to row indices[i], in the order of i. Rows have `width` elements,
 * and the indices are in range. */
void rf_update_rows(const rf_update *update, const rf_tensor *indices, size_t width, int threads);

#endif
