/* Maximum pooling, and for floats average pooling. Every window must hold a pixel, and has no
 * dilation. */
#ifndef RF_KERNELS_CPU_IMAGE_POOL_H
#define RF_KERNELS_CPU_IMAGE_POOL_H

#include "kernels/cpu/window.h"

typedef enum rf_pooling_pass {
    RF_POOL_MAX,      /* x -> y; a NaN wins */
    RF_POOL_MAX_GRAD, /* x, y, dy -> dx; the first of equal maxima takes it all */
    RF_POOL_AVG,      /* x -> y, over the pixels that are not padding */
    RF_POOL_AVG_GRAD, /* dy -> dx */
} rf_pooling_pass;

typedef struct rf_pooling {
    rf_pooling_pass pass;
    rf_dtype dtype;
    rf_window window;
    void *x, *y, *dx, *dy; /* those that the pass names */
} rf_pooling;

void rf_pooling_run(const rf_pooling *pooling, int threads);

#endif
