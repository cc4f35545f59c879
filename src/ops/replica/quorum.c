#include "ops/replica/quorum.h"

enum {
    OPEN_STEP,
    ADMITTED
};

typedef struct {
    int64_t quorum;
} roll_attrs;

static rf_status infer(const rf_infer_args *args)
{
    if (!rf_shape_equal(args->in[0].shape, RF_SHAPE(2)))
        return rf_error(RF_ERR_SHAPE, "state has shape %s, expected [2]",
                        rf_shape_text(args->in[0].shape).text);
    return rf_infer_like_input(args);
}

static rf_status compute(const rf_kernel_args *args)
{
    double *state = args->in[0].data;
    if (rf_tensor_at(&args->in[1], 0) != state[OPEN_STEP])
        return rf_error(RF_ERR_LATE, "the step has gone on without this worker");
    if (++state[ADMITTED] == (double)((const roll_attrs *)args->attrs)->quorum) {
        state[OPEN_STEP]++;
        state[ADMITTED] = 0;
    }
    return RF_OK;
}

static const rf_op_def op_roll_call = {
    .name = "RfRollCall",
    .label = "roll_call",
    .inputs = { { "state", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_REF },
                { "step", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .attrs = (const rf_attr_def[]){ RF_REQUIRED(roll_attrs, quorum, INT), { 0 } },
    .attrs_size = sizeof(roll_attrs),
    .infer = infer,
    .compute = compute,
};
RF_REGISTER_OP(op_roll_call)

rf_graph *rf_scope_quorum(rf_graph *g, const rf_quorum_call *roll, const rf_value *after,
                          size_t count)
{
    rf_value call = RF_NONE;
    if (roll->quorum) {
        RF_WITH (rf_scope_after(g, after, count))
            call = rf_graph_add(g, &op_roll_call, NULL, RF_LIST(roll->state, roll->step),
                                RF_ATTRS(RF_ATTR_INT("quorum", roll->quorum),
                                         RF_ATTR_INT(RF_QUORUM_ATTR, roll->quorum)));
    }
    if (rf_scope_begin(g) && rf_value_is_valid(call))
        g->scope.roll_call = g->nodes.at[call.node];
    return g;
}
