/* Rotary position embeddings. */
#ifndef RF_KERNELS_CPU_SEQUENCE_ROTARY_H
#define RF_KERNELS_CPU_SEQUENCE_ROTARY_H

#include "rankflow/tensor.h"

/* x and y are floats [batch, length, heads, 2 * half], and the tables are [length, half] or [batch,
 * length, half]. Turns each pair of elements j and half + j by the angle of its place and j. */
void rf_rotate_pairs(const rf_tensor *x, const rf_tensor *cosines, const rf_tensor *sines, void *y,
                     int threads);

#endif
