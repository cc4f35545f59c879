/* Converting a few values, where rf_loop_cast_to() is for kernels. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_CAST_H
#define RF_KERNELS_CPU_ELEMENTWISE_CAST_H

#include "tensor/tensor.h"

typedef struct rf_element {
    _Alignas(double) char bytes[2 * sizeof(double)];
} rf_element;

rf_element rf_element_of(rf_dtype dtype, double value);

/* Fills `to`, which has as many elements as `from`. */
void rf_cast_tensor(const rf_tensor *from, const rf_tensor *to);

#endif
