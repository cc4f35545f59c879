/* A float32 product whose factors are rounded to bfloat16 as they are packed, for x86-64 with
 * AVX-512 BF16. One instruction then does twice the multiply-adds.
 *
 * An element of the result is a sum of runs of terms, whose order depends on k alone. So its bits
 * do not depend on how the result is cut up. Denormal numbers count as zero. */
#ifndef RF_KERNELS_CPU_GEMM_SGEMM_BFLOAT16_H
#define RF_KERNELS_CPU_GEMM_SGEMM_BFLOAT16_H

#include "kernels/cpu/gemm/sgemm.h"

typedef void rf_bfloat16_product(const rf_sgemm *product);

/* NULL on other CPUs. It runs on the calling thread, with 140 KiB of its stack. The rows of c must
 * be contiguous. */
rf_bfloat16_product *rf_bfloat16_product_here(void);

#endif
