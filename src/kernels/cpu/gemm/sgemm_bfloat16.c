#include "kernels/cpu/gemm/sgemm_bfloat16.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512bf16")))
#include "kernels/cpu/gemm/sgemm_bfloat16_blocks.h"

const rf_bfloat16_product *rf_bfloat16_product_here(void)
{
    static const rf_bfloat16_product kernel = { multiply, packed_bytes, pack };
    bool is_here = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16");
    return is_here ? &kernel : NULL;
}
#else
const rf_bfloat16_product *rf_bfloat16_product_here(void)
{
    return NULL;
}
#endif
