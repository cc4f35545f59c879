/* Copying the rows that indices name. Counts and widths are in words of `word` bytes. */
#ifndef RF_KERNELS_GPU_GATHER_H
#define RF_KERNELS_GPU_GATHER_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

/* out [batch, tables, picks, width] from params [batch, tables, rows, width], by indices [batch,
 * picks]. The first index outside [least, rows) is a fault, which holds its place and its value.
 * Any index that names no row gives zeros. */
typedef struct rf_gpu_gather_params {
    const void *params, *indices;
    void *out;
    unsigned index_dtype;
    int64_t least, rows;
    size_t word, count, n_indices;
    rf_gpu_divisor tables, picks, width;
} rf_gpu_gather_params;

extern const rf_gpu_kernel rf_gpu_gather;

#define RF_GPU_MOST_SHARDS 32 /* in one launch */

/* A place is a row's index in its shard, above bits that name the shard. It is a fault if there is
 * no such row. A launch copies the rows of the shards from `first_shard` on. */
typedef struct rf_gpu_collect_params {
    const int64_t *places;
    void *out;
    int shard_bits;
    size_t n_shards, first_shard, word, count;
    rf_gpu_divisor width;
    const void *shards[RF_GPU_MOST_SHARDS];
    size_t rows[RF_GPU_MOST_SHARDS];
} rf_gpu_collect_params;

extern const rf_gpu_kernel rf_gpu_collect;

/* Copies row i to the address targets[i]. */
typedef struct rf_gpu_deal_params {
    const void *rows;
    void *const *targets;
    size_t word, count;
    rf_gpu_divisor width;
} rf_gpu_deal_params;

extern const rf_gpu_kernel rf_gpu_deal;

#endif
