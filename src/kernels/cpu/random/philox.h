/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011). */
#ifndef RF_KERNELS_CPU_RANDOM_PHILOX_H
#define RF_KERNELS_CPU_RANDOM_PHILOX_H

#include <stddef.h>
#include <stdint.h>

#define RF_PHILOX_ROUNDS 10
#define RF_PHILOX_FACTOR_A 0xD2511F53U
#define RF_PHILOX_FACTOR_C 0xCD9E8D57U
#define RF_PHILOX_KEY_STEP_0 0x9E3779B9U
#define RF_PHILOX_KEY_STEP_1 0xBB67AE85U

/* 128 random bits that depend on nothing but `counter` and `key`. */
static inline void rf_philox(const uint32_t counter[4], const uint32_t key[2], uint32_t out[4])
{
    uint32_t a = counter[0], b = counter[1], c = counter[2], d = counter[3];
    for (uint32_t round = 0; round < RF_PHILOX_ROUNDS; round++) {
        uint64_t from_a = (uint64_t)a * RF_PHILOX_FACTOR_A,
                 from_c = (uint64_t)c * RF_PHILOX_FACTOR_C;
        a = (uint32_t)(from_c >> 32) ^ b ^ (key[0] + round * RF_PHILOX_KEY_STEP_0);
        b = (uint32_t)from_c;
        c = (uint32_t)(from_a >> 32) ^ d ^ (key[1] + round * RF_PHILOX_KEY_STEP_1);
        d = (uint32_t)from_a;
    }
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
}

/* Writes the same 16 bytes for each of `count` counters in a row, from high * 2^64 + low on. */
void rf_philox_run(uint64_t low, uint64_t high, const uint32_t key[2], size_t count, void *out);

#endif
