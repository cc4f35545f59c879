/* The product's kernels for AVX2 and AVX-512. Other CPUs have none, and use OpenBLAS. */
#include "kernels/cpu/gemm/sgemm_kernel.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma,bmi")))

#ifdef __clang__
#define FMA_OF(bits) _mm##bits##_fmadd_ps
#else
/* With the intrinsic, GCC moves the sums among the registers and ends up keeping one in memory. */
#define FMA_IN_PLACE(x, y, z)                                            \
    __extension__({                                                      \
        vector sum = (z);                                                \
        __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(x), "vm"(y)); \
        sum;                                                             \
    })
#define FMA_OF(bits) FMA_IN_PLACE
#endif

#define NAMED(name) name##_avx2
#define TARGET AVX2
#define LANES 8
#define ROWS 6 /* 12 sums, 2 vectors of b and a factor, in 16 registers */
#define SPLAT _mm256_set1_ps
#define NONZERO(x) (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(x, SPLAT(0), _CMP_NEQ_UQ))
#define FMA FMA_OF(256)
#include "kernels/cpu/gemm/sgemm_strip.h"

#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f,bmi")))
#define LANES 16
#define ROWS 8 /* more would fit, but not the addresses of their rows */
#define SPLAT _mm512_set1_ps
#define NONZERO(x) _mm512_cmp_ps_mask(x, SPLAT(0), _CMP_NEQ_UQ)
#define FMA FMA_OF(512)
#include "kernels/cpu/gemm/sgemm_strip.h"

AVX2 static void transpose(float *to, size_t width, const float *from, size_t stride, size_t depth)
{
    for (size_t p = 0; p < depth; p += 4, from += 4, to += 4 * width) {
        __m256 rows[4]; /* four elements of row i, and four of row i + 4 */
        for (size_t i = 0; i < 4; i++)
            rows[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
        __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
        __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
        __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
        __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
        _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
        _mm256_storeu_ps(to + width, _mm256_shuffle_ps(low01, low23, 0xEE));
        _mm256_storeu_ps(to + 2 * width, _mm256_shuffle_ps(high01, high23, 0x44));
        _mm256_storeu_ps(to + 3 * width, _mm256_shuffle_ps(high01, high23, 0xEE));
    }
}

const rf_sgemm_kernel *rf_sgemm_kernel_at(size_t index)
{
    static const rf_sgemm_kernel kernels[] = {
        { "AVX-512", 8, 32, multiply_avx512, multiply_in_place_avx512, transpose, 128, 0.4,
          find_terms_avx512, multiply_sparse_avx512 },
        { "AVX2", 6, 16, multiply_avx2, multiply_in_place_avx2, transpose, 64, 0.65,
          find_terms_avx2, multiply_sparse_avx2 },
    };
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi"))
        return NULL;
    index += !__builtin_cpu_supports("avx512f");
    return index < RF_LENGTH(kernels) ? &kernels[index] : NULL;
}
#else
const rf_sgemm_kernel *rf_sgemm_kernel_at(size_t index)
{
    (void)index;
    return NULL;
}
#endif
