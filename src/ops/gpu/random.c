/* Uniform random numbers. Normal ones are left to the host, since a GPU's logarithms and sines
 * would make a variable's initial value depend on what holds it. */
#include "kernels/gpu/random.h"
#include "graph/gpu_op.h"

/* Plans supply the state. Rows that are apart are the executor's work, one at a time. */
static bool makes_one_run(const rf_node *node)
{
    return node->n_in > 1 && !rf_attrs_find(node->attrs, RF_ROW_STRIDE_ATTR);
}

static rf_status launch_uniform(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_gpu_uniform_params p = {
        .dtype = args->out[0].dtype,
        .seed_dtype = args->in[1].dtype,
        .is_stateless = !rf_node_is(call->node, RF_OP_RANDOM),
        .seeds = args->in[1].data,
        .counter = args->n_in > 2 ? args->in[2].data : NULL,
        .first = (size_t)args->first_element,
        .count = rf_tensor_count(args->out),
        .out = args->out[0].data,
    };
    size_t samples = (rf_tensor_bytes(args->out) + RF_GPU_SAMPLE_BYTES - 1) / RF_GPU_SAMPLE_BYTES;
    return rf_gpu_launch_over(call, &rf_gpu_uniform, samples, &p);
}

static const rf_gpu_op random_ops[] = {
    { "StatelessRandomUniform", .launch = launch_uniform },
    { "StatelessRandomUniformV2", .launch = launch_uniform },
    { "RandomUniform", .supports = makes_one_run, .launch = launch_uniform },
};
RF_REGISTER_GPU_OPS(random_ops)
