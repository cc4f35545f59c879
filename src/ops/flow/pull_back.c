/* Differentiating a function. rf_gradients() starts from one tensor, so it is given a node whose
 * rule hands each result its own gradient. Nothing takes that node's value. */
#include "ops/flow/flow.h"
#include "rankflow/ops.h"
#include "rankflow/training.h"

static rf_status infer_seed(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT32, RF_SCALAR, NULL };
    return RF_OK;
}

static void seed_gradient(rf_graph *g, const rf_grad_args *args)
{
    (void)g;
    for (size_t i = 0; i < args->n_in / 2; i++)
        args->dx[i] = args->in[args->n_in / 2 + i];
}

static const rf_op_def op_seed = {
    .name = "RfSeed",
    .inputs = { { "ys", NULL, RF_ANY_DTYPE, RF_INPUT_LIST },
                { "dys", NULL, RF_ANY_DTYPE, RF_INPUT_LIST } },
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_seed,
    .gradient = seed_gradient,
};

rf_status rf_function_pull_back(rf_graph *f, const rf_edge *ys, const rf_edge *dys, size_t n_ys,
                                const rf_edge *xs, size_t n_xs, rf_edge *dxs)
{
    rf_value *in = rf_pool_alloc(&f->pool, 2 * (n_ys + n_xs), sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    rf_value *values = in + 2 * n_ys, *gradients = values + n_xs;
    for (size_t i = 0; i < n_ys; i++) {
        in[i] = rf_edge_value(f, ys[i]);
        in[n_ys + i] = rf_edge_value(f, dys[i]);
    }
    for (size_t i = 0; i < n_xs; i++)
        values[i] = rf_edge_value(f, xs[i]);
    RF_TRY(rf_gradients(f, rf_graph_add(f, &op_seed, NULL, in, 2 * n_ys, NULL), values, n_xs,
                        gradients));
    for (size_t i = 0; i < n_xs; i++) {
        rf_value dx = rf_value_is_valid(gradients[i]) ? gradients[i] : rf_zeros_like(f, values[i]);
        RF_TRY(rf_graph_status(f));
        RF_TRY(rf_graph_edge(f, dx, false, &dxs[i]));
    }
    return RF_OK;
}
