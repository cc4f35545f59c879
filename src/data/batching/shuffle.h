/* Seeded permutations. */
#ifndef RF_DATA_SHUFFLE_H
#define RF_DATA_SHUFFLE_H

#include <stdint.h>

/* The permutation depends on `count`, `seed` and `stream` alone. Checkpoints hold positions in such
 * orders, so it must never change. */
void rf_shuffle(int64_t *items, int64_t count, int64_t seed, int64_t stream);

#endif
