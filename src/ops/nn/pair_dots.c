#include "ops/nn/pair_dots.h"

#include "kernels/cpu/gemm/pair_dots.h"
#include "kernels/gpu/reduce/pair_dots.h"
#include "ops/shape.h"
#include "rankflow/custom_op.h"

#define MOST_VECTORS ((int64_t)1 << 20)

/* ---- Shapes ---- */

static rf_status find_dots_shape(const rf_tensor *vectors, size_t count, rf_shape *out)
{
    rf_shape common = RF_SHAPE(RF_UNKNOWN, RF_UNKNOWN, RF_UNKNOWN);
    int64_t n = 0;
    for (size_t i = 0; i < count; i++) {
        rf_shape shape = vectors[i].shape;
        common.dims[1] = RF_UNKNOWN;
        if (!rf_shape_merge(common, shape, &common) || common.dims[1] == RF_UNKNOWN ||
            common.dims[1] > MOST_VECTORS - n)
            return rf_error(RF_ERR_SHAPE,
                            "vectors %zu have shape %s, expected [batch,n,dim] with the others' "
                            "batch and dim, and a known n of at most 2^20 in all",
                            i, rf_shape_text(shape).text);
        n += common.dims[1];
    }
    *out = RF_SHAPE(common.dims[0], n * (n - 1) / 2);
    return RF_OK;
}

static rf_status infer(const rf_infer_args *args)
{
    args->out->dtype = args->in->dtype;
    return find_dots_shape(args->in, args->n_in, &args->out->shape);
}

static rf_status infer_gradient(const rf_infer_args *args)
{
    rf_shape dots;
    RF_TRY(find_dots_shape(args->in + 1, args->n_out, &dots));
    for (size_t i = 0; i < args->n_out; i++)
        args->out[i] = (rf_tensor){ args->in->dtype, args->in[1 + i].shape, NULL };
    return rf_check_input_shape(dots, args, 0);
}

static size_t count_gradients(const void *attrs, size_t n_in)
{
    (void)attrs;
    return n_in - 1;
}

/* ---- Kernels ---- */

static const rf_op_def op_pair_dots_grad;

static rf_pair_dots problem_of(const rf_kernel_args *args)
{
    const size_t first = args->def == &op_pair_dots_grad;
    return (rf_pair_dots){ args->in + first, args->n_in - first, args->precision, args->threads,
                           args->scratch };
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    const rf_pair_dots p = problem_of(args);
    return rf_pair_dots_scratch_bytes(&p);
}

static rf_status compute(const rf_kernel_args *args)
{
    const rf_pair_dots p = problem_of(args);
    if (args->def == &op_pair_dots_grad)
        rf_pair_dots_backward(&p, args->in, args->out);
    else
        rf_pair_dots_forward(&p, args->out);
    return RF_OK;
}

static void gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value *in = rf_pool_alloc(&g->pool, 1 + args->n_in, sizeof *in);
    if (!in) {
        rf_graph_fail(g, RF_ERR_MEMORY);
        return;
    }
    in[0] = args->dy[0];
    for (size_t i = 0; i < args->n_in; i++)
        in[1 + i] = args->in[i];
    rf_value first = rf_graph_add(g, &op_pair_dots_grad, NULL, in, 1 + args->n_in, NULL);
    for (size_t i = 0; i < args->n_in; i++)
        args->dx[i] = rf_value_output(first, (int)i);
}

static const rf_op_def op_pair_dots = {
    .name = "RfPairDots",
    .label = "pair_dots",
    .symbol = "pair_dots",
    .inputs = { { "vectors", "T", RF_FLOATS, RF_INPUT_LIST } },
    .n_outputs = 1,
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
    .gradient = gradient,
};
RF_REGISTER_OP(op_pair_dots)

static const rf_op_def op_pair_dots_grad = {
    .name = "RfPairDotsGrad",
    .label = "pair_dots_grad",
    .symbol = "pair_dots_grad",
    .inputs = { { "dy", "T", RF_FLOATS, 0 }, { "vectors", "T", RF_FLOATS, RF_INPUT_LIST } },
    .count_outputs = count_gradients,
    .infer = infer_gradient,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
};
RF_REGISTER_OP(op_pair_dots_grad)

/* ---- Builders ---- */

rf_value rf_pair_dots_of(rf_graph *g, const rf_value *vectors, size_t count)
{
    if (count < RF_GPU_MOST_VECTOR_TENSORS)
        return rf_graph_add(g, &op_pair_dots, NULL, vectors, count, NULL);
    return rf_graph_add(g, &op_pair_dots, NULL, RF_LIST(rf_concat(g, vectors, count, 1)), NULL);
}

rf_value rf_pair_dots_unfused(rf_graph *g, const rf_value *vectors, size_t count)
{
    rf_value all = count > 1 ? rf_concat(g, vectors, count, 1) : *vectors;
    int64_t n = rf_value_shape(all).dims[1], n_pairs = 0;
    int64_t *pairs = rf_alloc((size_t)(n * (n - 1) / 2), sizeof *pairs);
    if (!pairs)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    for (int64_t i = 1; i < n; i++)
        for (int64_t j = 0; j < i; j++)
            pairs[n_pairs++] = i * n + j;
    rf_value places = rf_constant(g, rf_tensor_view(RF_INT64, RF_SHAPE(n_pairs), pairs));
    free(pairs);
    rf_value products = rf_matmul_transposed(g, all, all, false, true);
    return rf_gather(g, rf_reshape(g, products, RF_SHAPE(-1, n * n)), places, 1);
}
