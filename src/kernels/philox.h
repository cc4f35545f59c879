/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011). */
#ifndef RF_KERNELS_PHILOX_H
#define RF_KERNELS_PHILOX_H

#include <stdint.h>

/* 128 random bits that depend on nothing but `counter` and `key`. */
static inline void rf_philox(const uint32_t counter[4], const uint32_t key[2], uint32_t out[4])
{
    uint32_t a = counter[0], b = counter[1], c = counter[2], d = counter[3];
    for (uint32_t round = 0; round < 10; round++) {
        uint64_t from_a = (uint64_t)a * 0xD2511F53U, from_c = (uint64_t)c * 0xCD9E8D57U;
        a = (uint32_t)(from_c >> 32) ^ b ^ (key[0] + round * 0x9E3779B9U);
        b = (uint32_t)from_c;
        c = (uint32_t)(from_a >> 32) ^ d ^ (key[1] + round * 0xBB67AE85U);
        d = (uint32_t)from_a;
    }
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
}

#endif
