/* Matrix products, which are routines of the device, and biases. */
#include "ops/gpu/copy.h"
#include "ops/gpu/data_format.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/reduce.h"
#include "ops/shape.h"

/* ---- Products ---- */

static size_t count_matrices(const rf_tensor *x)
{
    return rf_shape_product(x->shape, 0, x->shape.rank - 2);
}

/* A routine repeats an operand for the whole batch, or not at all. */
static bool supports_product(const rf_node *node)
{
    for (size_t i = 0; i < 2; i++) {
        size_t count = count_matrices(rf_edge_tensor(node->in[i]));
        if (count != 1 && count != count_matrices(node->out))
            return false;
    }
    return rf_gpu_makes_floats(node);
}

static bool has_flag(const rf_gpu_call *call, const char *name)
{
    return rf_attrs_int(call->node->attrs, name, false);
}

static void prepare_product(rf_gpu_call *call)
{
    const rf_tensor *a = &call->args->in[0], *b = &call->args->in[1], *c = call->args->out;
    rf_gpu_product p = {
        .batch = count_matrices(c),
        .m = (size_t)c->shape.dims[c->shape.rank - 2],
        .n = (size_t)c->shape.dims[c->shape.rank - 1],
        .transpose_a = has_flag(call, "transpose_a") || has_flag(call, "adj_x"),
        .transpose_b = has_flag(call, "transpose_b") || has_flag(call, "adj_y"),
        .repeats_a = count_matrices(a) < count_matrices(c),
        .repeats_b = count_matrices(b) < count_matrices(c),
        .adds_bias = call->args->n_in > 2,
    };
    p.k = (size_t)a->shape.dims[a->shape.rank - (p.transpose_a ? 2 : 1)];
    if (p.repeats_b && !p.transpose_a && p.batch * p.m <= INT32_MAX) { /* one tall product */
        p.m *= p.batch;
        p.batch = 1;
        p.repeats_b = false;
    }
    if (p.k && rf_tensor_count(c))
        call->routine_spec = (rf_gpu_routine_spec){ RF_ROUTINE_PRODUCT, c->dtype, .product = p };
}

/* Relu is a kernel apart, since a library's own might turn a NaN into 0. */
static rf_status launch_product(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in, *c = call->args->out;
    const rf_tensor *bias = call->args->n_in > 2 ? &in[2] : NULL;
    if (call->routine)
        RF_TRY(rf_gpu_run_routine(call, (rf_gpu_operands){ in[0].data, in[1].data,
                                                           bias ? bias->data : NULL,
                                                           .result = c->data }));
    else /* no terms */
        RF_TRY(bias ? rf_gpu_copy_broadcast(call, c, bias)
                    : rf_gpu_clear(call, c->data, rf_tensor_bytes(c)));
    return has_flag(call, "relu") ? rf_gpu_relu_in_place(call, c) : RF_OK;
}

/* ---- Biases ---- */

static rf_status launch_bias_add(const rf_gpu_call *call)
{
    return rf_gpu_combine(call, RF_BINARY_ADD, call->args->in, call->args->out);
}

static rf_status launch_bias_grad(const rf_gpu_call *call)
{
    const rf_tensor *dy = call->args->in;
    unsigned leading_axes = (1U << (dy->shape.rank - 1)) - 1;
    return rf_gpu_reduce_axes(call, RF_REDUCE_SUM, dy, leading_axes, call->args->out);
}

#define PRODUCT .supports = supports_product, .prepare = prepare_product, .launch = launch_product

static const rf_gpu_op matmul_ops[] = {
    { "MatMul", PRODUCT },
    { "BatchMatMul", PRODUCT },
    { "BatchMatMulV2", PRODUCT },
    { "RfDense", PRODUCT },
    { "BiasAdd", RF_GPU_IMAGE_OP(.launch = launch_bias_add) },
    { "BiasAddGrad", RF_GPU_IMAGE_OP(rf_gpu_prepare_reduction, launch_bias_grad) },
};
RF_REGISTER_GPU_OPS(matmul_ops)
