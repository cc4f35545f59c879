/* Attention on the CPU, in float32 or float64. A thread holds the scores of one block of queries at
 * a time. No bit depends on the number of threads, or on keys after an example's last real one. */
#ifndef RF_KERNELS_CPU_SEQUENCE_ATTENTION_H
#define RF_KERNELS_CPU_SEQUENCE_ATTENTION_H

#include "kernels/common/attention.h"
#include "tensor/tensor.h"

/* For either direction. It reads only the sizes. */
size_t rf_attention_scratch_bytes(rf_dtype dtype, const rf_attention_call *a, int threads);

/* Sets y and log_sums. */
void rf_attention_forward(rf_dtype dtype, rf_precision precision, const rf_attention_call *a,
                          void *scratch, int threads);

/* Sets dq, dk and dv. */
void rf_attention_backward(rf_dtype dtype, rf_precision precision, const rf_attention_call *a,
                           void *scratch, int threads);

#endif
