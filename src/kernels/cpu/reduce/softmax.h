/* Softmax along the last axis, and its cross-entropy, for floats. Sums and logarithms are taken in
 * double, and each row is shifted by its maximum so that nothing overflows. */
#ifndef RF_KERNELS_CPU_REDUCE_SOFTMAX_H
#define RF_KERNELS_CPU_REDUCE_SOFTMAX_H

#include "tensor/tensor.h"

void rf_softmax_rows(const rf_tensor *logits, const rf_tensor *out, int threads);
void rf_log_softmax_rows(const rf_tensor *logits, const rf_tensor *out, int threads);

/* losses[i] = -sum(labels[i] * log_softmax(logits[i])), and backprop = softmax(logits) - labels.
 * Integer labels are class ids, one for each row and all in range, and stand for one-hot rows. */
void rf_cross_entropy_rows(const rf_tensor *logits, const rf_tensor *labels,
                           const rf_tensor *losses, const rf_tensor *backprop, int threads);

#endif
