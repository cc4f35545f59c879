#include "data/batching/shuffle.h"

#include "kernels/cpu/random/philox.h"

/* Fisher and Yates's shuffle. The remainder's bias, below count / 2^64, is too small to matter. */
void rf_shuffle(int64_t *items, int64_t count, int64_t seed, int64_t stream)
{
    const uint32_t key[2] = { (uint32_t)seed, (uint32_t)((uint64_t)seed >> 32) };
    for (int64_t i = count - 1; i > 0; i--) {
        const uint32_t counter[4] = { (uint32_t)i, (uint32_t)(i >> 32), (uint32_t)stream,
                                      (uint32_t)((uint64_t)stream >> 32) };
        uint32_t bits[4];
        rf_philox(counter, key, bits);
        uint64_t j = ((uint64_t)bits[1] << 32 | bits[0]) % (uint64_t)(i + 1);
        int64_t item = items[i];
        items[i] = items[j];
        items[j] = item;
    }
}
