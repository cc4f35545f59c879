/* bfloat16: the upper half of a float32's bits.
 *
 * Rounding is to the nearest, with ties to even. It is integer arithmetic, so it is the same on
 * every CPU and keeps denormals. A NaN stays a NaN. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_BFLOAT16_H
#define RF_KERNELS_CPU_ELEMENTWISE_BFLOAT16_H

#include <stddef.h>
#include <stdint.h>

void rf_bfloat16_narrow(const float *in, size_t count, uint16_t *out);
void rf_bfloat16_widen(const uint16_t *in, size_t count, float *out);

/* Both in one pass. */
void rf_bfloat16_round(const float *in, size_t count, float *out);

#endif
