/* What RfWarpImages computes, for the kernels of every device. */
#ifndef RF_OPS_NN_AUGMENT_H
#define RF_OPS_NN_AUGMENT_H

#include "graph/op.h"
#include "kernels/cpu/image/warp.h"

rf_status rf_warp_of(const rf_kernel_args *args, rf_warp *out);

/* For an element of the shifts that is too large, or a NaN. */
rf_status rf_shift_error(size_t index, double shift);

#endif
