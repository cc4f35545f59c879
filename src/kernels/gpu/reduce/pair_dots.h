/* The dot product of each pair of an example's vectors, as in kernels/cpu/gemm/pair_dots.h. */
#ifndef RF_KERNELS_GPU_PAIR_DOTS_H
#define RF_KERNELS_GPU_PAIR_DOTS_H

#include "kernels/gpu/dtypes.h"

#define RF_GPU_MOST_VECTOR_TENSORS 64

/* Tensor t has each example's vectors from firsts[t] up to firsts[t + 1], of `n` in all. */
typedef struct rf_gpu_pair_dots_params {
    unsigned dtype;
    size_t batch, n, dim, n_tensors;
    size_t firsts[RF_GPU_MOST_VECTOR_TENSORS + 1];
    const void *vectors[RF_GPU_MOST_VECTOR_TENSORS];
    void *gradients[RF_GPU_MOST_VECTOR_TENSORS];
    void *dots; /* or their gradient */
} rf_gpu_pair_dots_params;

/* Over [batch, n, n], and over [batch, n, dim]. */
extern const rf_gpu_kernel rf_gpu_pair_dots, rf_gpu_pair_dots_grad;

#endif
