/* Sharing a range of elements among threads. */
#ifndef RF_KERNELS_CPU_BLOCKS_H
#define RF_KERNELS_CPU_BLOCKS_H

#include <stddef.h>

/* Enough elements of a cheap loop to repay waking a thread. */
#define RF_BLOCK_ELEMENTS 32768

typedef void rf_block_body(const void *context, size_t first, size_t count);

/* Cuts [0, count) into blocks of `block` elements, whatever the number of threads. */
void rf_for_blocks(int threads, size_t count, size_t block, rf_block_body *body,
                   const void *context);

#endif
