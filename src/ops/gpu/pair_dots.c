/* The dot products of pairs of vectors. */
#include "kernels/gpu/reduce/pair_dots.h"
#include "graph/gpu_op.h"

static bool has_few_inputs(const rf_node *node)
{
    return node->n_in <= RF_GPU_MOST_VECTOR_TENSORS;
}

static rf_gpu_pair_dots_params params_of(const rf_tensor *vectors, size_t count, void *dots)
{
    rf_gpu_pair_dots_params p = { .dtype = vectors->dtype,
                                  .batch = (size_t)vectors->shape.dims[0],
                                  .dim = (size_t)vectors->shape.dims[2],
                                  .n_tensors = count,
                                  .dots = dots };
    for (size_t t = 0; t < count; t++) {
        p.vectors[t] = vectors[t].data;
        p.firsts[t + 1] = p.n += (size_t)vectors[t].shape.dims[1];
    }
    return p;
}

static rf_status launch_forward(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_gpu_pair_dots_params p = params_of(args->in, args->n_in, args->out->data);
    return rf_gpu_launch_over(call, &rf_gpu_pair_dots, p.batch * p.n * p.n, &p);
}

static rf_status launch_backward(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_gpu_pair_dots_params p = params_of(args->in + 1, args->n_out, args->in->data);
    for (size_t t = 0; t < args->n_out; t++)
        p.gradients[t] = args->out[t].data;
    return rf_gpu_launch_over(call, &rf_gpu_pair_dots_grad, p.batch * p.n * p.dim, &p);
}

static const rf_gpu_op pair_dots_ops[] = {
    { "RfPairDots", .supports = has_few_inputs, .launch = launch_forward },
    { "RfPairDotsGrad", .supports = has_few_inputs, .launch = launch_backward },
};
RF_REGISTER_GPU_OPS(pair_dots_ops)
