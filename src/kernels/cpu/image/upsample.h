/* Upsampling along one axis, and its adjoint. */
#ifndef RF_KERNELS_CPU_IMAGE_UPSAMPLE_H
#define RF_KERNELS_CPU_IMAGE_UPSAMPLE_H

#include "kernels/common/upsample.h"

void rf_upsampling_run(const rf_upsampling *u, int threads);

#endif
