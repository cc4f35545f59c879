#include "kernels/cpu/gemm/sgemm_bfloat16.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512bf16")))
#include "kernels/cpu/gemm/sgemm_bfloat16_blocks.h"

rf_bfloat16_product *rf_bfloat16_product_here(void)
{
    bool is_here = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16");
    return is_here ? multiply : NULL;
}
#else
rf_bfloat16_product *rf_bfloat16_product_here(void)
{
    return NULL;
}
#endif
