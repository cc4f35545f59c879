/* A row-major walk over some of a tensor's axes. */
#ifndef RF_KERNELS_CPU_AXES_H
#define RF_KERNELS_CPU_AXES_H

#include "rankflow/tensor.h"

/* Innermost axis first, with strides in elements. A stride of 0 repeats an element. */
typedef struct rf_axes {
    int rank;
    size_t dims[RF_MAX_RANK], strides[RF_MAX_RANK];
} rf_axes;

/* A walk over one element. */
#define RF_NO_AXES ((rf_axes){ 1, { 1 }, { 1 } })

/* Adds an axis outside the others. Axes that step as one are merged, so that runs are long. */
static inline void rf_axes_append(rf_axes *axes, size_t dim, size_t stride)
{
    int last = axes->rank - 1;
    if (dim == 1)
        return;
    if (stride == axes->dims[last] * axes->strides[last]) {
        axes->dims[last] *= dim;
        return;
    }
    int next = axes->dims[last] == 1 ? last : axes->rank++;
    axes->dims[next] = dim;
    axes->strides[next] = stride;
}

/* Where a step of the walk lies, and how many steps from there stay on the innermost axis. */
typedef struct rf_stretch {
    size_t offset, length;
} rf_stretch;

static inline rf_stretch rf_axes_locate(const rf_axes *axes, size_t step)
{
    rf_stretch stretch = { 0, 0 };
    for (int i = 0; i < axes->rank; i++) {
        size_t outer = i + 1 < axes->rank ? step / axes->dims[i] : 0;
        size_t index = step - outer * axes->dims[i];
        if (i == 0)
            stretch.length = axes->dims[0] - index;
        stretch.offset += index * axes->strides[i];
        step = outer;
    }
    return stretch;
}

#endif
