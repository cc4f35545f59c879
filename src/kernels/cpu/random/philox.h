/* Many samples of Philox at a time. */
#ifndef RF_KERNELS_CPU_RANDOM_PHILOX_H
#define RF_KERNELS_CPU_RANDOM_PHILOX_H

#include "kernels/common/philox.h"

/* Writes the same 16 bytes for each of `count` counters in a row, from high * 2^64 + low on. */
void rf_philox_run(uint64_t low, uint64_t high, const uint32_t key[2], size_t count, void *out);

#endif
