/* Flipping and shifting each of a batch of NHWC float images in its own way. */
#ifndef RF_KERNELS_CPU_IMAGE_WARP_H
#define RF_KERNELS_CPU_IMAGE_WARP_H

#include "rankflow/layers.h"
#include "tensor/tensor.h"

/* Along each axis, an image is flipped, and then shifted with linear interpolation. */
typedef struct rf_warp {
    const uint8_t *flips; /* [batch, 2] */
    const double *shifts; /* [batch, 2], in pixels; at most 2^31 in size */
    rf_fill_mode fill_mode;
    double fill_value;
    bool adjoint; /* takes the gradient of the output to that of the input */
} rf_warp;

void rf_warp_images(const rf_warp *warp, const rf_tensor *in, const rf_tensor *out, int threads);

#endif
