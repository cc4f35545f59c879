/* L2Loss: half the sum of the squares. */
#include "kernels/cpu/reduce/reduce.h"
#include "ops/shape.h"

static rf_status infer(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_half_sum_of_squares(&args->in[0], args->out[0].data);
    return RF_OK;
}

static void gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_multiply(g, args->in[0], args->dy[0]);
}

static const rf_op_def op_l2_loss = {
    .name = "L2Loss",
    .symbol = "l2_loss",
    .inputs = { { "t", "T", RF_FLOATS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer,
    .compute = compute,
    .gradient = gradient,
};
RF_REGISTER_OP(op_l2_loss)
