/* A quick look for NaNs and infinities. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_FINITE_H
#define RF_KERNELS_CPU_ELEMENTWISE_FINITE_H

#include "rankflow/tensor.h"

/* For float32 and float64. */
bool rf_all_finite(rf_dtype dtype, const void *data, size_t count);

#endif
