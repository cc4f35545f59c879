/* Moving elements about, whatever their dtype. Source and destination never overlap.
 *
 * Strides are in bytes. Copies move words of 1, 2, 4, 8 or 16 bytes, and the word's size divides
 * every address and stride. */
#ifndef RF_KERNELS_GPU_COPY_H
#define RF_KERNELS_GPU_COPY_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

#define RF_GPU_MOST_PARTS 16
#define RF_GPU_TILE 32

/* The operands of a layout. */
enum {
    RF_GPU_TO,
    RF_GPU_FROM
};

typedef struct rf_gpu_strided_params {
    char *to;
    const char *from;
    size_t word;
    rf_gpu_layout layout;
} rf_gpu_strided_params;

extern const rf_gpu_kernel rf_gpu_strided_copy;

/* For a copy whose two sides are dense along different axes. Square tiles go through shared memory,
 * so that both sides use whole cache lines. Words have 4 or 8 bytes. */
typedef struct rf_gpu_transpose_params {
    char *to;
    const char *from;
    size_t word;
    size_t rows, columns;          /* of a matrix of `to` */
    ptrdiff_t to_row, from_column; /* strides; the other two are one word */
    rf_gpu_divisor across, down;   /* the tiles of a matrix */
    rf_gpu_layout matrices;
} rf_gpu_transpose_params;

extern const rf_gpu_kernel rf_gpu_transpose;

/* A matrix of words, whose rows are dense. */
typedef struct rf_gpu_part {
    char *to;
    const char *from;
    size_t to_stride, from_stride, word, count;
    rf_gpu_divisor width;
    size_t end_block; /* it has the blocks from the previous part's end to here */
} rf_gpu_part;

typedef struct rf_gpu_parts_params {
    rf_gpu_part parts[RF_GPU_MOST_PARTS];
} rf_gpu_parts_params;

extern const rf_gpu_kernel rf_gpu_parts_copy;

typedef struct rf_gpu_fill_params {
    void *to;
    size_t count, size;
    uint64_t bits; /* of the element */
} rf_gpu_fill_params;

extern const rf_gpu_kernel rf_gpu_fill;

/* out [outer, depth, inner] from indices [outer, inner]. */
typedef struct rf_gpu_one_hot_params {
    unsigned index_dtype;
    const void *indices, *on, *off;
    void *out;
    size_t count, size; /* of out's elements */
    rf_gpu_divisor depth, inner;
} rf_gpu_one_hot_params;

extern const rf_gpu_kernel rf_gpu_one_hot;

#endif
