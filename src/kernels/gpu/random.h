/* Uniform random floats, with the CPU's bits. */
#ifndef RF_KERNELS_GPU_RANDOM_H
#define RF_KERNELS_GPU_RANDOM_H

#include "kernels/gpu/dtypes.h"

/* The numbers from position `first` on, of an rf_random_sequence. */
typedef struct rf_gpu_uniform_params {
    unsigned dtype, seed_dtype;
    bool is_stateless; /* `seeds` has two, to be scrambled; otherwise `skip` follows them */
    const void *seeds;
    const uint64_t *counter; /* optional: `skip` and `seed2`; `seeds` then has only the key */
    size_t first, count;
    void *out;
} rf_gpu_uniform_params;

#define RF_GPU_SAMPLE_BYTES 16 /* of the numbers that a thread makes at a time */

extern const rf_gpu_kernel rf_gpu_uniform;

#endif
