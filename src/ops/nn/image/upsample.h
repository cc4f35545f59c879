/* RfUpsample, for its GPU kernel and for export. */
#ifndef RF_OPS_NN_UPSAMPLE_H
#define RF_OPS_NN_UPSAMPLE_H

#include "graph/graph.h"
#include "kernels/common/upsample.h"

typedef struct rf_upsample_attrs {
    int64_t axis, factor;
    bool linear, adjoint;
} rf_upsample_attrs;

rf_upsampling rf_upsampling_of(const rf_kernel_args *args);

#endif
