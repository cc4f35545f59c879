/* Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011). */
#ifndef RF_KERNELS_COMMON_PHILOX_H
#define RF_KERNELS_COMMON_PHILOX_H

#include "kernels/common/function.h"

#define RF_PHILOX_ROUNDS 10
#define RF_PHILOX_FACTOR_A 0xD2511F53U
#define RF_PHILOX_FACTOR_C 0xCD9E8D57U
#define RF_PHILOX_KEY_STEP_0 0x9E3779B9U
#define RF_PHILOX_KEY_STEP_1 0xBB67AE85U

/* 128 random bits that depend on nothing but `counter` and `key`. */
RF_GPU_FUNCTION void rf_philox(const uint32_t counter[4], const uint32_t key[2], uint32_t out[4])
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

/* The same from 64-bit words, with the counter high * 2^64 + low. */
RF_GPU_FUNCTION void rf_philox_at(uint64_t low, uint64_t high, uint64_t seed, uint32_t out[4])
{
    const uint32_t key[] = { (uint32_t)seed, (uint32_t)(seed >> 32) };
    const uint32_t counter[] = { (uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high,
                                 (uint32_t)(high >> 32) };
    rf_philox(counter, key, out);
}

/* As in TensorFlow, a stateless op's seeds go through Philox once under a fixed key, so that
 * similar seeds start unrelated sequences. */
RF_GPU_FUNCTION void rf_philox_scramble(uint64_t *seed, uint64_t *seed2)
{
    uint32_t mixed[4];
    rf_philox_at(*seed, *seed2, 0x02461E293EC8F720, mixed);
    *seed = (uint64_t)mixed[1] << 32 | mixed[0];
    *seed2 = (uint64_t)mixed[3] << 32 | mixed[2];
}

/* These two are in [0, 1). */

RF_GPU_FUNCTION float rf_uniform_float(uint32_t bits)
{
    return (float)(bits & 0x7FFFFF) * 0x1p-23F;
}

RF_GPU_FUNCTION double rf_uniform_double(uint32_t upper, uint32_t lower)
{
    return (double)((int64_t)(upper & 0xFFFFF) << 32 | lower) * 0x1p-52;
}

#endif
