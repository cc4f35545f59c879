/* Convolutions, which are routines of the device, pooling, and warping. */
#include "kernels/gpu/image/pool.h"
#include "kernels/gpu/image/warp.h"
#include "ops/gpu/data_format.h"
#include "ops/gpu/elementwise.h"
#include "ops/nn/image/augment.h"
#include "ops/nn/image/conv.h"
#include "ops/nn/image/pool.h"

/* ---- Convolutions ---- */

static void prepare_conv(rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    for (size_t i = 0; i < args->n_in; i++)
        if (!rf_tensor_count(&args->in[i]))
            return;
    const rf_conv conv = rf_conv_of_args(args);
    if (rf_tensor_count(args->out))
        call->routine_spec =
            (rf_gpu_routine_spec){ RF_ROUTINE_CONV, conv.dtype,
                                   .conv = { conv.result, conv.window, conv.filters, conv.sets } };
}

static rf_status launch_conv(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in, *out = call->args->out;
    if (!call->routine) /* no terms */
        return rf_gpu_clear(call, out->data, rf_tensor_bytes(out));
    rf_conv_role result = call->routine_spec.conv.result;
    return rf_gpu_run_routine(call,
                              (rf_gpu_operands){
                                  .a = in[result == RF_CONV_X ? RF_CONV_FILTER : RF_CONV_X].data,
                                  .b = in[result == RF_CONV_Y ? RF_CONV_FILTER : RF_CONV_Y].data,
                                  .result = out->data,
                              });
}

/* ---- Pooling ---- */

static rf_gpu_pool_axis pool_axis_of(const rf_window_axis *axis)
{
    return (rf_gpu_pool_axis){ rf_gpu_divisor_of((size_t)axis->in),
                               rf_gpu_divisor_of((size_t)axis->out),
                               rf_gpu_divisor_of((size_t)axis->stride), axis->taps, axis->before };
}

static rf_status launch_pool(const rf_gpu_call *call)
{
    rf_pooling pooling;
    RF_TRY(rf_pooling_of(call->args, &pooling));
    const rf_gpu_pool_params p = {
        .dtype = pooling.dtype,
        .takes_maxima = pooling.pass == RF_POOL_MAX || pooling.pass == RF_POOL_MAX_GRAD,
        .count = rf_tensor_count(call->args->out),
        .channels = rf_gpu_divisor_of((size_t)pooling.window.channels),
        .down = pool_axis_of(&pooling.window.y),
        .across = pool_axis_of(&pooling.window.x),
        .x = pooling.x,
        .dy = pooling.dy,
        .y = pooling.y,
        .dx = pooling.dx,
    };
    bool is_forward = pooling.pass == RF_POOL_MAX || pooling.pass == RF_POOL_AVG;
    return rf_gpu_launch_over(call, is_forward ? &rf_gpu_pool : &rf_gpu_pool_grad, p.count, &p);
}

/* ---- Warping ---- */

static rf_status launch_warp(const rf_gpu_call *call)
{
    const rf_tensor *images = call->args->in;
    const int64_t *dims = images->shape.dims;
    rf_warp warp;
    RF_TRY(rf_warp_of(call->args, &warp));
    const rf_gpu_warp_params p = {
        .dtype = images->dtype,
        .fill_mode = (int)warp.fill_mode,
        .adjoint = warp.adjoint,
        .fill_value = warp.fill_value,
        .count = rf_tensor_count(images),
        .images = (size_t)dims[0],
        .height = rf_gpu_divisor_of((size_t)dims[1]),
        .width = rf_gpu_divisor_of((size_t)dims[2]),
        .channels = rf_gpu_divisor_of((size_t)dims[3]),
        .flips = warp.flips,
        .shifts = warp.shifts,
        .in = images->data,
        .out = call->args->out->data,
    };
    return rf_gpu_launch_over(call, &rf_gpu_warp, RF_MAX(p.count, p.images), &p);
}

static rf_status explain_shift(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    (void)call;
    return rf_shift_error((size_t)fault->index, fault->real);
}

#define CONV RF_GPU_IMAGE_OP(prepare_conv, launch_conv), .supports = rf_gpu_makes_floats
#define POOL RF_GPU_IMAGE_OP(.launch = launch_pool), .supports = rf_gpu_makes_floats

static const rf_gpu_op image_ops[] = {
    { "Conv2D", CONV },
    { "Conv2DBackpropInput", CONV },
    { "Conv2DBackpropFilter", CONV },
    { "DepthwiseConv2dNative", CONV },
    { "DepthwiseConv2dNativeBackpropInput", CONV },
    { "DepthwiseConv2dNativeBackpropFilter", CONV },
    { "MaxPool", POOL },
    { "MaxPoolGrad", POOL },
    { "AvgPool", POOL },
    { "AvgPoolGrad", POOL },
    { "RfWarpImages", .launch = launch_warp, .explain = explain_shift },
};
RF_REGISTER_GPU_OPS(image_ops)
