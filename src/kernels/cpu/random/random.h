/* Random numbers, drawn from Philox in the way that TensorFlow draws them. */
#ifndef RF_KERNELS_CPU_RANDOM_RANDOM_H
#define RF_KERNELS_CPU_RANDOM_RANDOM_H

#include "rankflow/tensor.h"

typedef enum rf_distribution {
    RF_UNIFORM, /* floats in [0, 1), or integers in [low, high) */
    RF_NORMAL,
    RF_TRUNCATED_NORMAL, /* within (-2, 2) */
} rf_distribution;

/* An endless sequence of numbers, each of which follows from its position alone. */
typedef struct rf_random_sequence {
    rf_distribution distribution;
    rf_dtype dtype; /* a float; or for RF_UNIFORM, int32 or int64 */
    uint64_t seed, seed2;
    uint64_t skip; /* 128-bit samples that come before the sequence */
    int64_t low, high;
} rf_random_sequence;

/* Writes `count` numbers, from position `first` on. */
void rf_random_fill(const rf_random_sequence *sequence, size_t first, size_t count, void *out,
                    int threads);

#endif
