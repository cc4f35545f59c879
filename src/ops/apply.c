#include "ops/apply.h"

#include "kernels/update.h"
#include "ops/elementwise.h"

/* clang-format off */
#define VARIABLE(name) { (name), "T", RF_FLOATS, RF_INPUT_REF }
#define SETTING(name)  { (name), "T", RF_FLOATS, RF_INPUT_SCALAR }
#define GRADIENT(name) { (name), "T", RF_FLOATS, 0 }
/* clang-format on */

typedef struct {
    bool use_nesterov;
} nesterov_attrs;

static const rf_attr_def nesterov_attr_defs[] = {
    RF_DEFAULT(nesterov_attrs, use_nesterov, BOOL, false),
    { 0 },
};

static double setting(const rf_tensor *scalar)
{
    return scalar->dtype == RF_FLOAT32 ? *(const float *)scalar->data
                                       : *(const double *)scalar->data;
}

static rf_update update_of(const rf_tensor *variable, const rf_tensor *gradient,
                           const rf_tensor *rate)
{
    return (rf_update){
        .dtype = variable->dtype,
        .count = rf_tensor_count(variable),
        .variable = variable->data,
        .gradient = gradient->data,
        .rate = setting(rate),
    };
}

/* ---- ApplyGradientDescent ---- */

static rf_status compute_gradient_descent(const rf_kernel_args *args)
{
    enum {
        VAR,
        ALPHA,
        DELTA
    };
    rf_update update = update_of(&args->in[VAR], &args->in[DELTA], &args->in[ALPHA]);
    rf_update_gradient_descent(&update, args->threads);
    return RF_OK;
}

const rf_op_def rf_op_apply_gradient_descent = {
    .name = "ApplyGradientDescent",
    .symbol = "apply_gradient_descent",
    .inputs = { VARIABLE("var"), SETTING("alpha"), GRADIENT("delta") },
    .n_outputs = 1,
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_gradient_descent,
};
RF_REGISTER_OP(rf_op_apply_gradient_descent)

/* ---- ApplyMomentum ---- */

static rf_status compute_momentum(const rf_kernel_args *args)
{
    enum {
        VAR,
        ACCUM,
        LR,
        GRAD,
        MOMENTUM
    };
    const rf_tensor *in = args->in;
    rf_update update = update_of(&in[VAR], &in[GRAD], &in[LR]);
    update.state[0] = in[ACCUM].data;
    update.momentum = setting(&in[MOMENTUM]);
    update.nesterov = ((const nesterov_attrs *)args->attrs)->use_nesterov;
    rf_update_momentum(&update, args->threads);
    return RF_OK;
}

const rf_op_def rf_op_apply_momentum = {
    .name = "ApplyMomentum",
    .symbol = "apply_momentum",
    .inputs = { VARIABLE("var"), VARIABLE("accum"), SETTING("lr"), GRADIENT("grad"),
                SETTING("momentum") },
    .n_outputs = 1,
    .attrs = nesterov_attr_defs,
    .attrs_size = sizeof(nesterov_attrs),
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_momentum,
};
RF_REGISTER_OP(rf_op_apply_momentum)

/* ---- ApplyAdam ---- */

static rf_status compute_adam(const rf_kernel_args *args)
{
    enum {
        VAR,
        M,
        V,
        BETA1_POWER,
        BETA2_POWER,
        LR,
        BETA1,
        BETA2,
        EPSILON,
        GRAD
    };
    const rf_tensor *in = args->in;
    rf_update update = update_of(&in[VAR], &in[GRAD], &in[LR]);
    update.state[0] = in[M].data;
    update.state[1] = in[V].data;
    update.beta1_power = setting(&in[BETA1_POWER]);
    update.beta2_power = setting(&in[BETA2_POWER]);
    update.momentum = setting(&in[BETA1]);
    update.beta2 = setting(&in[BETA2]);
    update.epsilon = setting(&in[EPSILON]);
    update.nesterov = ((const nesterov_attrs *)args->attrs)->use_nesterov;
    rf_update_adam(&update, args->threads);
    return RF_OK;
}

const rf_op_def rf_op_apply_adam = {
    .name = "ApplyAdam",
    .symbol = "apply_adam",
    .inputs = { VARIABLE("var"), VARIABLE("m"), VARIABLE("v"), SETTING("beta1_power"),
                SETTING("beta2_power"), SETTING("lr"), SETTING("beta1"), SETTING("beta2"),
                SETTING("epsilon"), GRADIENT("grad") },
    .n_outputs = 1,
    .attrs = nesterov_attr_defs,
    .attrs_size = sizeof(nesterov_attrs),
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_adam,
};
RF_REGISTER_OP(rf_op_apply_adam)

/* ---- AssignAdd and AssignSub ---- */

static rf_status compute_assign_add(const rf_kernel_args *args)
{
    rf_loop_broadcast(rf_loop_add, args->in, 2, &args->in[0], args->threads);
    return RF_OK;
}

const rf_op_def rf_op_assign_add = {
    .name = "AssignAdd",
    .symbol = "+=",
    .inputs = { { "ref", "T", RF_NUMBERS, RF_INPUT_REF }, { "value", "T", RF_NUMBERS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_assign_add,
};
RF_REGISTER_OP(rf_op_assign_add)

rf_value rf_assign_add(rf_graph *g, rf_value variable, rf_value delta)
{
    return rf_graph_add(g, &rf_op_assign_add, NULL, RF_LIST(variable, delta), NULL);
}

static rf_status compute_assign_sub(const rf_kernel_args *args)
{
    rf_loop_broadcast(rf_loop_subtract, args->in, 2, &args->in[0], args->threads);
    return RF_OK;
}

const rf_op_def rf_op_assign_sub = {
    .name = "AssignSub",
    .symbol = "-=",
    .inputs = { { "ref", "T", RF_NUMBERS, RF_INPUT_REF }, { "value", "T", RF_NUMBERS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_assign_sub,
};
RF_REGISTER_OP(rf_op_assign_sub)

rf_value rf_assign_sub(rf_graph *g, rf_value variable, rf_value delta)
{
    return rf_graph_add(g, &rf_op_assign_sub, NULL, RF_LIST(variable, delta), NULL);
}
