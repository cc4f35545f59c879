/* What the pooling ops compute, for the kernels of every device. */
#ifndef RF_OPS_NN_POOL_H
#define RF_OPS_NN_POOL_H

#include "graph/op.h"
#include "kernels/cpu/image/pool.h"

/* Takes arguments with the channels last. */
rf_status rf_pooling_of(const rf_kernel_args *args, rf_pooling *pooling);

#endif
