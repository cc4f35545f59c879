#include "kernels/cpu/random/philox.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

/* Each word has a lane of 64 bits, whose upper half is ignored, so products need no shuffles.
 * `low` must not wrap. Returns how many samples it made. */
__attribute__((target("avx2"))) static size_t
run_avx2(uint64_t low, uint64_t high, const uint32_t key[2], size_t count, char *out)
{
    const __m256i factor_a = _mm256_set1_epi64x(RF_PHILOX_FACTOR_A);
    const __m256i factor_c = _mm256_set1_epi64x(RF_PHILOX_FACTOR_C);
    const __m256i offsets = _mm256_setr_epi64x(0, 2, 1, 3); /* which unpacking puts in order */
    __m256i keys[RF_PHILOX_ROUNDS][2];
    for (uint32_t round = 0; round < RF_PHILOX_ROUNDS; round++) {
        keys[round][0] = _mm256_set1_epi32((int)(key[0] + round * RF_PHILOX_KEY_STEP_0));
        keys[round][1] = _mm256_set1_epi32((int)(key[1] + round * RF_PHILOX_KEY_STEP_1));
    }
    size_t done = 0;
    for (; done + 4 <= count; done += 4) {
        __m256i a = _mm256_add_epi64(_mm256_set1_epi64x((int64_t)(low + done)), offsets);
        __m256i c = _mm256_set1_epi64x((int64_t)high);
        __m256i b = _mm256_srli_epi64(a, 32), d = _mm256_srli_epi64(c, 32);
        for (int round = 0; round < RF_PHILOX_ROUNDS; round++) {
            __m256i from_a = _mm256_mul_epu32(a, factor_a), from_c = _mm256_mul_epu32(c, factor_c);
            a = _mm256_srli_epi64(from_c, 32) ^ b ^ keys[round][0];
            b = from_c;
            c = _mm256_srli_epi64(from_a, 32) ^ d ^ keys[round][1];
            d = from_a;
        }
        __m256i ab = _mm256_blend_epi32(a, _mm256_slli_epi64(b, 32), 0xAA);
        __m256i cd = _mm256_blend_epi32(c, _mm256_slli_epi64(d, 32), 0xAA);
        _mm256_storeu_si256((void *)(out + 16 * done), _mm256_unpacklo_epi64(ab, cd));
        _mm256_storeu_si256((void *)(out + 16 * done + 32), _mm256_unpackhi_epi64(ab, cd));
    }
    return done;
}
#endif

void rf_philox_run(uint64_t low, uint64_t high, const uint32_t key[2], size_t count, void *out)
{
    size_t i = 0;
#if defined(__x86_64__)
    if (count >= 4 && low + count > low && __builtin_cpu_supports("avx2"))
        i = run_avx2(low, high, key, count, out);
#endif
    for (; i < count; i++) {
        uint64_t lower = low + i, upper = high + (lower < low);
        const uint32_t counter[] = { (uint32_t)lower, (uint32_t)(lower >> 32), (uint32_t)upper,
                                     (uint32_t)(upper >> 32) };
        uint32_t bits[4];
        rf_philox(counter, key, bits);
        memcpy((char *)out + i * sizeof bits, bits, sizeof bits);
    }
}
