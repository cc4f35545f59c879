/* A float32 product whose factors are rounded to bfloat16 as they are packed, for x86-64 with
 * AVX-512 BF16. One instruction then does twice the multiply-adds.
 *
 * An element of the result is a sum of runs of terms, whose order depends on k alone. So its bits
 * do not depend on how the result is cut up. Denormal numbers count as zero. */
#ifndef RF_KERNELS_CPU_GEMM_SGEMM_BFLOAT16_H
#define RF_KERNELS_CPU_GEMM_SGEMM_BFLOAT16_H

#include "kernels/cpu/gemm/sgemm.h"

typedef struct rf_bfloat16_product {
    /* On the calling thread, with 140 KiB of its stack. The rows of c must be contiguous. `packed`
     * is NULL, or what pack() made of b. The bits are the same. */
    void (*multiply)(const rf_sgemm *product, const void *packed);
    /* For many products with one b. These read only b, k and n, and `packed` is aligned. */
    size_t (*packed_bytes)(const rf_sgemm *product);
    void (*pack)(const rf_sgemm *product, void *packed);
} rf_bfloat16_product;

/* NULL on other CPUs. */
const rf_bfloat16_product *rf_bfloat16_product_here(void);

#endif
