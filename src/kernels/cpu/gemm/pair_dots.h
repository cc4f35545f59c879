/* The dot product of each pair of an example's vectors, in the order (1,0), (2,0), (2,1) and so on.
 * The vectors are those of `count` tensors of floats, each [batch, n, dim]. An example's are joined
 * in the cache, so neither they nor all their products are ever held for a batch. */
#ifndef RF_KERNELS_CPU_GEMM_PAIR_DOTS_H
#define RF_KERNELS_CPU_GEMM_PAIR_DOTS_H

#include "kernels/cpu/gemm/gemm.h"

typedef struct rf_pair_dots {
    const rf_tensor *vectors;
    size_t count;
    rf_precision precision;
    int threads;
    void *scratch;
} rf_pair_dots;

size_t rf_pair_dots_scratch_bytes(const rf_pair_dots *p);

/* `dots` is [batch, pairs]. */
void rf_pair_dots_forward(const rf_pair_dots *p, const rf_tensor *dots);

/* Sets `gradients`, which are like the vectors, from the gradient of the dots. */
void rf_pair_dots_backward(const rf_pair_dots *p, const rf_tensor *dy, const rf_tensor *gradients);

#endif
