/* RfAssignMovingAverage: variable -= (variable - value) * rate, in one write. */
#include "kernels/cpu/dtypes.h"
#include "ops/basic.h"
#include "ops/math/elementwise.h"
#include "rankflow/layers.h"

static rf_status compute(const rf_kernel_args *args)
{
    size_t count = rf_tensor_count(&args->in[0]);
    RF_FOR_FLOATS(args->in[0].dtype, {
        element *average = args->in[0].data;
        const element *value = args->in[1].data, rate = *(const element *)args->in[2].data;
        for (size_t i = 0; i < count; i++)
            average[i] -= (average[i] - value[i]) * rate;
    });
    return RF_OK;
}

static const rf_op_def op_moving_average = {
    .name = "RfAssignMovingAverage",
    .label = "AssignMovingAverage",
    .symbol = "assign_moving_average",
    .inputs = { { "ref", "T", RF_FLOATS, RF_INPUT_REF },
                { "value", "T", RF_FLOATS, 0 },
                { "rate", "T", RF_FLOATS, RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute,
};
RF_REGISTER_OP(op_moving_average)

rf_value rf_assign_moving_average(rf_graph *g, rf_value variable, rf_value value, double momentum,
                                  rf_value examples)
{
    if (!(momentum >= 0 && momentum <= 1))
        return rf_graph_fail(
            g, rf_error(RF_ERR_ARGUMENT, "the momentum is %g, outside [0, 1]", momentum));
    bool joint = examples.graph != RF_NONE.graph;
    rf_value result = RF_NONE;
    RF_WITH (rf_scope_colocate(g, variable)) {
        rf_value rate = rf_scalar_like(g, variable, 1 - momentum);
        if (joint)
            value = rf_replica_mean(g, value, examples);
        result = rf_graph_add(g, &op_moving_average, NULL, RF_LIST(variable, value, rate),
                              joint ? RF_ATTRS(RF_ATTR_BOOL(RF_ONCE_ATTR, true)) : NULL);
    }
    return result;
}
