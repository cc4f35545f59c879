/* A window that slides over NHWC images. */
#ifndef RF_KERNELS_CPU_WINDOW_H
#define RF_KERNELS_CPU_WINDOW_H

#include "tensor/tensor.h"

/* Along one axis, tap t of output o reads the input at o * stride + t * dilation - before. */
typedef struct rf_window_axis {
    int64_t in, out, taps, stride, dilation, before;
} rf_window_axis;

typedef struct rf_window {
    int64_t batch, channels;
    rf_window_axis y, x;
} rf_window;

static inline int64_t rf_window_source(const rf_window_axis *axis, int64_t out, int64_t tap)
{
    return out * axis->stride + tap * axis->dilation - axis->before;
}

/* The padding that the last window reaches into. */
static inline int64_t rf_window_after(const rf_window_axis *axis)
{
    return RF_MAX(rf_window_source(axis, axis->out - 1, axis->taps - 1) + 1 - axis->in, 0);
}

/* The distance that the taps cover. */
static inline int64_t rf_window_extent(const rf_window_axis *axis)
{
    return (axis->taps - 1) * axis->dilation + 1;
}

#endif
