/* Attention and rotary embeddings. A block of threads takes a tile of one head's queries or keys,
 * and owns those rows of the result, so no sum crosses blocks. */
#ifndef RF_KERNELS_GPU_ATTENTION_H
#define RF_KERNELS_GPU_ATTENTION_H

#include "kernels/common/attention.h"
#include "kernels/gpu/dtypes.h"

#define RF_ATTENTION_TILE 64

/* In float32. A kernel has a block for each tile of each head. */
typedef struct rf_gpu_attention_params {
    rf_attention_call a;
    size_t tiles; /* of a head */
    float *means; /* [batch, heads, queries]: sum(dY * Y), from the second kernel to the third */
} rf_gpu_attention_params;

/* They set y and log_sums; dq and the means; and, over tiles of keys, dk and dv. */
extern const rf_gpu_kernel rf_gpu_attention, rf_gpu_attention_dq, rf_gpu_attention_dk_dv;

/* As rf_rotate_pairs(), with a thread for each pair. */
typedef struct rf_gpu_rotary_params {
    unsigned dtype;
    size_t pairs, places, heads, half; /* the tables have a row for each place */
    const void *x, *cosines, *sines;
    void *y;
} rf_gpu_rotary_params;

extern const rf_gpu_kernel rf_gpu_rotary;

#endif
