/* Ops on rows of scores. */
#include "kernels/gpu/reduce/softmax.h"
#include "graph/gpu_op.h"
#include "ops/gpu/layout.h"
#include "ops/shape.h"

/* The labels, if there are any, are the second input. */
static rf_gpu_scores scores_of(const rf_kernel_args *args)
{
    const rf_tensor *scores = args->in, *labels = &args->in[args->n_in > 1];
    int last = scores->shape.rank - 1;
    size_t classes = (size_t)scores->shape.dims[last];
    return (rf_gpu_scores){
        .dtype = scores->dtype,
        .label_dtype = labels->dtype,
        .scores = scores->data,
        .labels = labels->data,
        .rows = rf_shape_product(scores->shape, 0, last),
        .classes = classes,
        .groups = rf_gpu_groups_along_rows(classes),
    };
}

static rf_status launch_softmax(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_gpu_softmax_result *result = call->op->context;
    const rf_gpu_softmax_params p = { scores_of(args), *result, args->out[args->n_out - 1].data,
                                      args->out[0].data };
    return rf_gpu_launch(call, &rf_gpu_softmax, rf_gpu_tiles(p.in.groups, p.in.rows), &p);
}

static rf_status launch_in_top_k(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_gpu_top_k_params p = { scores_of(args), args->in[2].data, args->out[0].data };
    return rf_gpu_launch(call, &rf_gpu_in_top_k, rf_gpu_tiles(p.in.groups, p.in.rows), &p);
}

static bool broadcasts_nothing(const rf_node *node)
{
    return rf_shape_equal(rf_edge_tensor(node->in[0])->shape, rf_edge_tensor(node->in[1])->shape);
}

static rf_status explain_label(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    return rf_index_error("label", fault->integer, call->args->in[0].shape.dims[1], fault->index);
}

#define GIVES(result) &(const rf_gpu_softmax_result){ (result) }, .launch = launch_softmax

static const rf_gpu_op softmax_ops[] = {
    { "Softmax", GIVES(RF_GPU_SOFTMAX) },
    { "LogSoftmax", GIVES(RF_GPU_LOG_SOFTMAX) },
    { "SoftmaxCrossEntropyWithLogits", GIVES(RF_GPU_CROSS_ENTROPY),
      .supports = broadcasts_nothing },
    { "SparseSoftmaxCrossEntropyWithLogits", GIVES(RF_GPU_CROSS_ENTROPY),
      .explain = explain_label },
    { "InTopKV2", .launch = launch_in_top_k, .explain = explain_label },
};
RF_REGISTER_GPU_OPS(softmax_ops)
