/* The AVX-512 intrinsics that the bfloat16 product uses, in plain C, as Intel defines them. */
#ifndef RF_TESTS_AVX512_H
#define RF_TESTS_AVX512_H

#include <check.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
typedef union {
    float f32[16];
    uint32_t u32[16];
    uint16_t u16[32];
} __m512, __m512i, __m512bh;
#pragma GCC diagnostic ignored "-Wpedantic" /* for a cast from one of these to another */
typedef uint16_t __mmask16;

#define EACH_LANE(count, ...)         \
    __m512 out;                       \
    for (int i = 0; i < (count); i++) \
        __VA_ARGS__;                  \
    return out

#define _mm512_setzero_ps() ((__m512){ { 0 } })
#define _mm512_setzero_si512 _mm512_setzero_ps
#define _mm512_setr_epi32(...) ((__m512){ .u32 = { __VA_ARGS__ } })

static inline void *aligned(const void *address)
{
    if ((uintptr_t)address % 64)
        ck_abort_msg("%p is not aligned", address);
    return (void *)address;
}

static inline __m512 _mm512_load_si512(const void *from)
{
    __m512 out;
    memcpy(&out, aligned(from), sizeof out);
    return out;
}

static inline void _mm512_store_si512(void *to, __m512 x)
{
    memcpy(aligned(to), &x, sizeof x);
}

static inline __m512 _mm512_maskz_loadu_ps(__mmask16 mask, const float *from)
{
    EACH_LANE(16, out.f32[i] = mask >> i & 1 ? from[i] : 0);
}

static inline void _mm512_mask_storeu_ps(float *to, __mmask16 mask, __m512 x)
{
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            to[i] = x.f32[i];
}

static inline __m512 _mm512_set1_epi32(int x)
{
    EACH_LANE(16, out.u32[i] = (uint32_t)x);
}

static inline __m512 _mm512_add_epi32(__m512 a, __m512 b)
{
    EACH_LANE(16, out.u32[i] = a.u32[i] + b.u32[i]);
}

static inline __m512 _mm512_add_ps(__m512 a, __m512 b)
{
    EACH_LANE(16, out.f32[i] = a.f32[i] + b.f32[i]);
}

static inline __m512 _mm512_permutexvar_epi16(__m512 index, __m512 a)
{
    EACH_LANE(32, out.u16[i] = a.u16[index.u16[i] % 32]);
}

static inline __m512 _mm512_permutex2var_epi32(__m512 a, __m512 index, __m512 b)
{
    EACH_LANE(16, out.u32[i] = (index.u32[i] & 16 ? b : a).u32[index.u32[i] % 16]);
}

/* Of a normal number, or zero. */
static inline uint16_t upper_half(uint32_t bits)
{
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline __m512 _mm512_cvtne2ps_pbh(__m512 a, __m512 b)
{
    EACH_LANE(32, out.u16[i] = upper_half(i < 16 ? b.u32[i] : a.u32[i - 16]));
}

static inline float half_at(const __m512 *x, int index)
{
    uint32_t bits = (uint32_t)x->u16[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline __m512 _mm512_dpbf16_ps(__m512 sum, __m512 a, __m512 b)
{
    for (int i = 31; i >= 0; i--)
        sum.f32[i / 2] += half_at(&a, i) * half_at(&b, i); /* the product is exact */
    return sum;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
