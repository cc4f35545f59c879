/* RfBatchSum computes nothing. It stands for a sum that is made already, and gives it a gradient.
 */
#include "ops/replica/batch_sum.h"

#include "ops/shape.h"
#include "rankflow/training.h"

enum {
    SUM,
    TERM,
    EXAMPLES
};

/* With shares s, the workers minimise sum(s[w] * loss[w]), and y = sum(x[w]). The derivative by
 * x[w] is sum(s[v] * dy[v]), but the optimizer will multiply it by s[w]. A worker with no examples
 * has nothing that x depends on. */
static void gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_dtype dtype = rf_value_dtype(args->dy[0]);
    rf_value examples = rf_cast(g, args->in[EXAMPLES], dtype);
    rf_value total = rf_replica_sum(g, rf_multiply(g, args->dy[0], examples));
    args->dx[TERM] = rf_divide(g, total, rf_maximum(g, examples, rf_scalar(g, dtype, 1)));
}

static const rf_op_def op_batch_sum = {
    .name = "RfBatchSum",
    .label = "batch_sum",
    .inputs = { { "sum", "T", RF_NUMBERS, 0 },
                { "term", "T", RF_NUMBERS, 0 },
                { "examples", NULL, RF_REALS, RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .flags = RF_OP_VIEW,
    .infer = rf_infer_like_input,
    .gradient = gradient,
};
RF_REGISTER_OP(op_batch_sum)

rf_value rf_batch_sum(rf_graph *g, rf_value x, rf_value examples)
{
    rf_value sum = rf_stop_gradient(g, rf_replica_sum(g, x));
    return rf_graph_add(g, &op_batch_sum, NULL, RF_LIST(sum, x, examples), NULL);
}
