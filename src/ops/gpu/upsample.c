#include "kernels/gpu/image/upsample.h"
#include "graph/gpu_op.h"
#include "ops/nn/image/upsample.h"

static rf_status launch(const rf_gpu_call *call)
{
    const rf_upsampling u = rf_upsampling_of(call->args);
    return rf_gpu_launch_over(call, u.adjoint ? &rf_gpu_upsample_adjoint : &rf_gpu_upsample,
                              rf_tensor_count(call->args->out), &u);
}

static const rf_gpu_op upsample_ops[] = { { "RfUpsample", .launch = launch } };
RF_REGISTER_GPU_OPS(upsample_ops)
