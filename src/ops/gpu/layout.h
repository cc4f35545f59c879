/* Working out, on the host, how a kernel's threads are laid over its tensors. */
#ifndef RF_OPS_GPU_LAYOUT_H
#define RF_OPS_GPU_LAYOUT_H

#include "kernels/cpu/copy.h"
#include "kernels/gpu/groups.h"
#include "kernels/gpu/layout.h"

/* A walk of one step. */
#define RF_GPU_NO_AXES ((rf_gpu_layout){ 1, 1, { { .length = rf_gpu_divisor_of(1) } } })

/* Adds an axis outside the others. Axes that step as one are merged, which saves divisions. */
void rf_gpu_layout_append(rf_gpu_layout *layout, size_t length, rf_gpu_offsets strides);

/* A walk over `shape`, in the units of the operands' strides. */
rf_gpu_layout rf_gpu_layout_of(rf_shape shape, const rf_strided *operands, size_t count);

/* For results whose terms lie side by side: neighbouring threads share a result. */
rf_gpu_groups rf_gpu_groups_along_rows(size_t terms);

/* For terms that lie under each other: neighbouring threads take neighbouring columns. */
rf_gpu_groups rf_gpu_groups_down_columns(size_t terms, size_t columns);

/* The blocks that it takes to have a group for each result. */
static inline size_t rf_gpu_tiles(rf_gpu_groups groups, size_t results)
{
    return (results + (size_t)groups.count - 1) / (size_t)groups.count;
}

/* Into how many shares to cut each result's terms, so that few results still fill a GPU. It depends
 * on the sizes alone, and so the order of a sum is the same on every card. */
size_t rf_gpu_splits(rf_gpu_groups groups, size_t results, size_t terms);

/* A bound on results x splits, where there is more than one split of up to so many terms in all. */
size_t rf_gpu_most_partial_results(size_t all_terms);

#endif
