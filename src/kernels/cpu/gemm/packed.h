/* Many products with one matrix b [k, n], such as the steps of a recurrent layer. It is packed
 * once, where rf_gemm_run() would pack it for each. */
#ifndef RF_KERNELS_CPU_GEMM_PACKED_H
#define RF_KERNELS_CPU_GEMM_PACKED_H

#include "tensor/tensor.h"

typedef struct rf_packed {
    rf_dtype dtype; /* a float */
    size_t k, n;    /* neither is zero */
    const void *data;
    bool transpose; /* data is [n, k] */
    void *panels;   /* aligned, of rf_packed_bytes() */
    rf_precision precision;
} rf_packed;

/* If this is 0, products are rf_gemm_run()'s, and a row's bits may depend on how many there are. */
size_t rf_packed_bytes(const rf_packed *b);

/* The elements from one row of `columns` to the next, in a and in c. */
size_t rf_packed_stride(const rf_packed *b, size_t columns);

void rf_packed_fill(const rf_packed *b, int threads);

/* c [m, n] = a [m, k] x b, on this thread, in its floating-point mode. */
void rf_packed_multiply(const rf_packed *b, size_t m, const void *a, void *c);

#endif
