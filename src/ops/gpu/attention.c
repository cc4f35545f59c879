/* Attention and rotary embeddings. */
#include "kernels/gpu/sequence/attention.h"
#include "graph/gpu_op.h"
#include "ops/nn/sequence/attention.h"

/* Tiles of doubles would not fit in shared memory. */
static bool is_float32(const rf_node *node)
{
    return node->out[0].dtype == RF_FLOAT32;
}

static rf_status launch_over_tiles(const rf_gpu_call *call, const rf_gpu_kernel *kernel,
                                   bool of_keys)
{
    rf_gpu_attention_params p = { rf_attention_call_of(call->args), .means = call->args->scratch };
    p.tiles = ((of_keys ? p.a.keys : p.a.queries) + RF_ATTENTION_TILE - 1) / RF_ATTENTION_TILE;
    return rf_gpu_launch(call, kernel, p.a.batch * p.a.heads * p.tiles, &p);
}

static rf_status launch_forward(const rf_gpu_call *call)
{
    return launch_over_tiles(call, &rf_gpu_attention, false);
}

static void prepare_backward(rf_gpu_call *call)
{
    const rf_attention_call a = rf_attention_call_of(call->args);
    call->scratch_bytes = a.batch * a.heads * a.queries * sizeof(float);
}

static rf_status launch_backward(const rf_gpu_call *call)
{
    RF_TRY(launch_over_tiles(call, &rf_gpu_attention_dq, false));
    return launch_over_tiles(call, &rf_gpu_attention_dk_dv, true);
}

static rf_status launch_rotary(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in;
    const rf_gpu_rotary_params p = {
        .dtype = in->dtype,
        .pairs = rf_tensor_count(in) / 2,
        .places = (size_t)(in->shape.dims[1] * (in[1].shape.rank == 3 ? in->shape.dims[0] : 1)),
        .heads = (size_t)in->shape.dims[2],
        .half = (size_t)in->shape.dims[3] / 2,
        .x = in[0].data,
        .cosines = in[1].data,
        .sines = in[2].data,
        .y = call->args->out[0].data,
    };
    return rf_gpu_launch_over(call, &rf_gpu_rotary, p.pairs, &p);
}

static const rf_gpu_op attention_ops[] = {
    { "RfAttention", .supports = is_float32, .launch = launch_forward },
    { "RfAttentionGrad", .supports = is_float32, .prepare = prepare_backward,
      .launch = launch_backward },
    { "RfRotary", .launch = launch_rotary },
};
RF_REGISTER_GPU_OPS(attention_ops)
