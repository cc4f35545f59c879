/* Our own float32 matrix product, for x86-64 with AVX2 or AVX-512.
 *
 * Training multiplies a few rows by a large matrix. OpenBLAS and oneDNN first copy that matrix,
 * while the arithmetic units stand still. We read it in place, or copy it as we multiply, and ask
 * for its next block meanwhile. docs/performance.md has the figures.
 *
 * An element of the result is a sum of runs of `depth` terms, each a chain of fused multiply-adds,
 * all in order. So its bits depend on neither the vector width nor how the result is cut up,
 * nor on whether zeros are skipped (sgemm_skip_zeros.c). */
#ifndef RF_KERNELS_CPU_GEMM_SGEMM_H
#define RF_KERNELS_CPU_GEMM_SGEMM_H

#include <stdbool.h>
#include <stddef.h>

/* Element [i, j] is at data[i * down + j * across]. One of the two strides is 1. */
typedef struct rf_matrix {
    float *data;
    size_t down, across;
} rf_matrix;

static inline rf_matrix rf_matrix_from(rf_matrix x, size_t i, size_t j)
{
    return (rf_matrix){ x.data + i * x.down + j * x.across, x.down, x.across };
}

/* c [m, n] = a [m, k] x b [k, n], with none of the sizes zero. */
typedef struct rf_sgemm {
    size_t m, n, k;
    rf_matrix a, b, c;
    bool adds; /* to what c holds */
} rf_sgemm;

typedef struct rf_sgemm_method {
    size_t depth;
    bool transposes; /* computes the transpose of c, so that b is the operand read in place */
} rf_sgemm_method;

/* Choose for the whole product, and use that for all its parts. But where `a` is transposed the
 * choice depends only on k, so some rows of the result can be a product of their own. */
rf_sgemm_method rf_sgemm_choose(const rf_sgemm *product);

typedef struct rf_sgemm_kernel rf_sgemm_kernel;

/* The widest kernel that this CPU can run, or NULL. */
const rf_sgemm_kernel *rf_sgemm_kernel_here(void);
const char *rf_sgemm_kernel_name(const rf_sgemm_kernel *kernel);

/* On the calling thread, with up to 200 KiB of its stack. Denormal numbers count as zero. */
void rf_sgemm_run(const rf_sgemm_kernel *kernel, rf_sgemm product, rf_sgemm_method method);

#endif
