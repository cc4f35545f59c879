/* The GPU rows of ops with a data_format: see ops/nn/image/data_format.h. */
#ifndef RF_OPS_GPU_DATA_FORMAT_H
#define RF_OPS_GPU_DATA_FORMAT_H

#include "graph/gpu_op.h"

/* Both see the channels as the last axis. */
typedef struct rf_gpu_image_op {
    void (*prepare)(rf_gpu_call *call); /* optional */
    rf_status (*launch)(const rf_gpu_call *call);
} rf_gpu_image_op;

/* The members of a row that make it such an op. The arguments are those of its context. */
#define RF_GPU_IMAGE_OP(...)                                                                \
    .context = &(const rf_gpu_image_op){ __VA_ARGS__ }, .prepare = rf_gpu_image_op_prepare, \
    .launch = rf_gpu_image_op_launch

void rf_gpu_image_op_prepare(rf_gpu_call *call);
rf_status rf_gpu_image_op_launch(const rf_gpu_call *call);

#endif
