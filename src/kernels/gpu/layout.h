/* Finding elements in tensors that are broadcast, sliced or transposed. */
#ifndef RF_KERNELS_GPU_LAYOUT_H
#define RF_KERNELS_GPU_LAYOUT_H

#include "kernels/gpu/kernel.h"

#define RF_GPU_MOST_AXES 8
#define RF_GPU_MOST_OPERANDS 3

/* A GPU has no instruction that divides integers, so the host works out a reciprocal. */
typedef struct rf_gpu_divisor {
    uint64_t value, reciprocal;
} rf_gpu_divisor;

typedef struct rf_gpu_division {
    size_t quotient, rest;
} rf_gpu_division;

static inline rf_gpu_divisor rf_gpu_divisor_of(size_t value)
{
    rf_gpu_divisor divisor = { value, value ? UINT64_MAX / value : 0 };
    return divisor;
}

/* The reciprocal was rounded down, which leaves the estimate short by at most 1. */
RF_GPU_FUNCTION rf_gpu_division rf_gpu_divide(size_t n, rf_gpu_divisor divisor)
{
    size_t estimate = rf_gpu_high_product(n, divisor.reciprocal);
    rf_gpu_division division = { estimate, n - estimate * divisor.value };
    if (division.rest >= divisor.value) {
        division.quotient++;
        division.rest -= divisor.value;
    }
    return division;
}

/* How far each operand has moved. */
typedef struct rf_gpu_offsets {
    ptrdiff_t of[RF_GPU_MOST_OPERANDS];
} rf_gpu_offsets;

typedef struct rf_gpu_axis {
    rf_gpu_divisor length;
    rf_gpu_offsets strides;
} rf_gpu_axis;

/* A row-major walk of `count` steps through several operands. The innermost axis comes first, and
 * there is at least one. See ops/gpu/layout.h for making it. */
typedef struct rf_gpu_layout {
    size_t count;
    int rank;
    rf_gpu_axis axes[RF_GPU_MOST_AXES];
} rf_gpu_layout;

/* Takes one division fewer than there are axes. */
RF_GPU_FUNCTION rf_gpu_offsets rf_gpu_locate(const rf_gpu_layout *layout, size_t step)
{
    rf_gpu_offsets at = { { 0, 0, 0 } };
    int last = layout->rank - 1;
    RF_UNROLL(1)
    for (int axis = 0; axis < last; axis++) {
        rf_gpu_division place = rf_gpu_divide(step, layout->axes[axis].length);
        for (int k = 0; k < RF_GPU_MOST_OPERANDS; k++)
            at.of[k] += (ptrdiff_t)place.rest * layout->axes[axis].strides.of[k];
        step = place.quotient;
    }
    for (int k = 0; k < RF_GPU_MOST_OPERANDS; k++)
        at.of[k] += (ptrdiff_t)step * layout->axes[last].strides.of[k];
    return at;
}

#endif
