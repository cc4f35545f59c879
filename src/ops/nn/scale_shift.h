#ifndef RF_OPS_NN_SCALE_SHIFT_H
#define RF_OPS_NN_SCALE_SHIFT_H

#include "graph/op.h"

/* For plans, on float32: x * scale + shift, and then the rf_rectifier in the attribute `rectifier`.
 * The two vectors lie along the last axis of x. It has exactly the bits of the separate ops. */
extern const rf_op_def rf_op_scale_shift;

#endif
