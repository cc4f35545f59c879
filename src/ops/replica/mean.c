/* Ops that combine one contribution from every worker. Their kernels can make any run of elements,
 * which lets the executor feed an update from the cache, block by block. */
#include "ops/replica/mean.h"

#include <math.h>

#include "kernels/cpu/elementwise/finite.h"
#include "kernels/cpu/elementwise/weighted_sum.h"
#include "ops/replica/finite.h"

typedef struct {
    const char *finite; /* what to call x, if it must be finite; otherwise empty */
} mean_attrs;

static size_t scratch_bytes(const rf_kernel_args *args)
{
    return args->n_workers * (sizeof(double) + sizeof(void *));
}

/* Without a weight input, a plain sum. */
static rf_status compute(const rf_kernel_args *args)
{
    double *weights = args->scratch, total = 0;
    const void **terms = (const void **)(weights + args->n_workers);
    bool weighted = args->n_in == 2;
    rf_dtype dtype = args->out[0].dtype;

    size_t n_terms = 0;
    for (size_t w = 0; w < args->n_workers; w++) {
        const rf_tensor *in = args->workers[w];
        double weight = weighted ? *(const double *)in[1].data : 1;
        if (!(weight >= 0 && isfinite(weight)))
            return rf_error(RF_ERR_NUMERIC, "worker %zu gave the weight %g", w, weight);
        if (weight == 0)
            continue;
        total += weight;
        weights[n_terms] = weight;
        terms[n_terms++] =
            (const char *)in[0].data + (size_t)args->first_element * rf_dtype_size(dtype);
    }
    for (size_t i = 0; i < n_terms; i++)
        weights[i] /= total;
    rf_weighted_sum(dtype, terms, weighted ? weights : NULL, n_terms,
                    rf_tensor_count(&args->out[0]), args->out[0].data);
    return RF_OK;
}

static rf_status compute_mean(const rf_kernel_args *args)
{
    RF_TRY(compute(args));
    const char *what = ((const mean_attrs *)args->attrs)->finite;
    rf_tensor run = args->out[0];
    if (!*what || rf_all_finite(run.dtype, run.data, rf_tensor_count(&run)))
        return RF_OK;
    for (size_t w = 0; w < args->n_workers; w++) {
        const rf_tensor *in = args->workers[w];
        run.data = (char *)in[0].data + (size_t)args->first_element * rf_dtype_size(run.dtype);
        if (rf_tensor_at(&in[1], 0) > 0)
            RF_TRY(rf_require_finite(&run, what, (int64_t)w));
    }
    return rf_error(RF_ERR_NOT_FINITE, "%s overflows in the mean of all ranks", what);
}

static const rf_op_def op_replica_sum = {
    .name = "RfReplicaSum",
    .label = "replica_sum",
    .symbol = "replica_sum",
    .inputs = { { "x", "T", RF_NUMBERS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_JOINT | RF_OP_ELEMENTWISE,
    .infer = rf_infer_like_input,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
};
RF_REGISTER_OP(op_replica_sum)

static const rf_op_def op_replica_mean = {
    .name = "RfReplicaMean",
    .label = "replica_mean",
    .symbol = "replica_mean",
    .inputs = { { "x", "T", RF_FLOATS, 0 },
                { "weight", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .attrs = (const rf_attr_def[]){ RF_DEFAULT(mean_attrs, finite, STRING, ""), { 0 } },
    .attrs_size = sizeof(mean_attrs),
    .flags = RF_OP_JOINT | RF_OP_ELEMENTWISE,
    .infer = rf_infer_like_input,
    .scratch_bytes = scratch_bytes,
    .compute = compute_mean,
};
RF_REGISTER_OP(op_replica_mean)

/* With shares s, the workers minimise sum(s[w] * loss[w]), and y = sum(s[w] * x[w]). The derivative
 * by x[w] is s[w] * sum(s[v] * dy[v]), and the optimizer supplies the first factor. */
static void batch_mean_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_batch_mean(g, args->dy[0], args->in[1]);
}

static const rf_op_def op_batch_mean = {
    .name = "RfBatchMean",
    .label = "batch_mean",
    .inputs = { { "x", "T", RF_FLOATS, 0 },
                { "examples", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .flags = RF_OP_JOINT | RF_OP_ELEMENTWISE,
    .infer = rf_infer_like_input,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
    .gradient = batch_mean_gradient,
};
RF_REGISTER_OP(op_batch_mean)

rf_value rf_batch_mean(rf_graph *g, rf_value x, rf_value examples)
{
    return rf_graph_add(g, &op_batch_mean, NULL, RF_LIST(x, rf_cast(g, examples, RF_FLOAT64)),
                        NULL);
}

rf_value rf_replica_sum(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_replica_sum, NULL, &x, 1, NULL);
}

rf_value rf_replica_mean(rf_graph *g, rf_value x, rf_value weight)
{
    if (rf_value_dtype(weight) != RF_FLOAT64)
        weight = rf_cast(g, weight, RF_FLOAT64);
    return rf_graph_add(g, &op_replica_mean, NULL, RF_LIST(x, weight), NULL);
}

rf_value rf_replica_finite_mean(rf_graph *g, rf_value x, rf_value weight, const char *what)
{
    return rf_graph_add(g, &op_replica_mean, NULL, RF_LIST(x, weight),
                        RF_ATTRS(RF_ATTR_STRING("finite", what)));
}
