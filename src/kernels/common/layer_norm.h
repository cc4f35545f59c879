/* Layer norm and RMS norm, as the CPU's and the GPUs' kernels take them. Along each row:
 *
 *     n = (x - mean(x)) * r, where r = 1 / sqrt(mean((x - mean(x))^2) + epsilon)
 *     y = n * scale + offset
 *     dx = (g - mean(g) - n * mean(g * n)) * r, where g = dy * scale
 *
 * RMS norm has no offset, and takes mean(x) and mean(g) to be 0. */
#ifndef RF_KERNELS_COMMON_LAYER_NORM_H
#define RF_KERNELS_COMMON_LAYER_NORM_H

#include "kernels/common/function.h"

/* A gradient has the shape of its tensor. */
typedef struct rf_layer_norm_call {
    size_t rows, columns;
    bool centers; /* false for RMS norm */
    double epsilon;
    const void *x, *scale, *offset;
    void *y;
    const void *dy;
    void *dx, *dscale, *doffset;
} rf_layer_norm_call;

#endif
