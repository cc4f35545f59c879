/* Layer norm, RMS norm and their gradients. */
#include "kernels/gpu/reduce/layer_norm.h"
#include "graph/gpu_op.h"
#include "ops/gpu/layout.h"
#include "ops/nn/layer_norm.h"

static rf_gpu_layer_norm_params along_rows(const rf_kernel_args *args)
{
    rf_gpu_layer_norm_params p = { args->in[0].dtype, .n = rf_layer_norm_call_of(args) };
    p.groups = rf_gpu_groups_along_rows(p.n.columns);
    p.statistics = args->scratch;
    return p;
}

static rf_status launch_rows(const rf_gpu_call *call)
{
    const rf_gpu_layer_norm_params p = along_rows(call->args);
    size_t blocks = p.n.columns ? rf_gpu_tiles(p.groups, p.n.rows) : 0;
    return rf_gpu_launch(call, &rf_gpu_layer_norm, blocks, &p);
}

static rf_gpu_layer_norm_params down_columns(const rf_kernel_args *args)
{
    rf_gpu_layer_norm_params p = along_rows(args);
    p.groups = rf_gpu_groups_down_columns(p.n.rows, p.n.columns);
    p.splits = rf_gpu_splits(p.groups, p.n.columns, p.n.rows);
    return p;
}

/* The scratch has the statistics, and then the partial sums. */
static void prepare_backward(rf_gpu_call *call)
{
    const rf_gpu_layer_norm_params p = down_columns(call->args);
    call->scratch_bytes = 2 * (p.n.rows + p.splits * p.n.columns) * rf_dtype_size(p.dtype);
}

static rf_status launch_backward(const rf_gpu_call *call)
{
    rf_gpu_layer_norm_params p = down_columns(call->args);
    if (!p.n.columns)
        return RF_OK;
    p.partial_sums = (char *)p.statistics + 2 * p.n.rows * rf_dtype_size(p.dtype);
    RF_TRY(launch_rows(call));
    RF_TRY(rf_gpu_launch(call, &rf_gpu_layer_norm_split_sums,
                         p.splits * rf_gpu_tiles(p.groups, p.n.columns), &p));
    return rf_gpu_launch_over(call, &rf_gpu_layer_norm_sums, 2 * p.n.columns, &p);
}

static const rf_gpu_op layer_norm_ops[] = {
    { "RfLayerNorm", .launch = launch_rows },
    { "RfRmsNorm", .launch = launch_rows },
    { "RfLayerNormGrad", .prepare = prepare_backward, .launch = launch_backward },
    { "RfRmsNormGrad", .prepare = prepare_backward, .launch = launch_backward },
};
RF_REGISTER_GPU_OPS(layer_norm_ops)
