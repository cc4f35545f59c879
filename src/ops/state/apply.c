#include "ops/state/apply.h"

#include "kernels/cpu/dtypes.h"
#include "ops/math/elementwise.h"
#include "ops/shape.h"
#include "ops/state/variable.h"
#include "table/step.h"

/* ---- What the optimizers' ops share. An input's flags and dtypes say what it is for. ---- */

typedef struct {
    bool use_nesterov, update_slots;
} apply_attrs;

static const rf_attr_def nesterov_attr_defs[] = {
    RF_DEFAULT(apply_attrs, use_nesterov, BOOL, false),
    RF_ALWAYS_LOCKED,
    { 0 },
};

static const rf_attr_def adagrad_attr_defs[] = {
    RF_DEFAULT(apply_attrs, update_slots, BOOL, true),
    RF_ALWAYS_LOCKED,
    { 0 },
};

static const rf_attr_def ftrl_attr_defs[] = {
    RF_FIXED(multiply_linear_by_lr, BOOL, false),
    RF_ALWAYS_LOCKED,
    { 0 },
};

/* The position of a sparse op's gradient, which its indices follow. */
static size_t sparse_gradient_input(const rf_op_def *def)
{
    size_t input = 0;
    while (def->inputs[input].flags & (RF_INPUT_REF | RF_INPUT_SCALAR))
        input++;
    return input;
}

static rf_status infer_variables(const rf_infer_args *args)
{
    rf_infer_args variables = *args;
    variables.n_in = sparse_gradient_input(args->def);
    if (((const rf_apply_form *)args->def->context)->rule != RF_ROWWISE_ADAGRAD)
        return rf_infer_same_shape(&variables);
    rf_shape table = args->in[0].shape, sums = args->in[1].shape;
    if (table.rank > 0 && !rf_shape_merge(sums, RF_SHAPE(table.dims[0]), NULL))
        return rf_error(RF_ERR_SHAPE,
                        "var has shape %s and accum %s, expected one sum for each row",
                        rf_shape_text(table).text, rf_shape_text(sums).text);
    return rf_infer_like_input(args);
}

static rf_status infer_sparse(const rf_infer_args *args)
{
    RF_TRY(infer_variables(args));
    size_t gradient = sparse_gradient_input(args->def);
    rf_shape table = args->out[0].shape, rows = args->in[gradient].shape;
    rf_shape indices = args->in[gradient + 1].shape, expected;
    if (table.rank == 0)
        return rf_error(RF_ERR_SHAPE, "var is a scalar, so it has no rows to update");
    if (!rf_shape_merge(indices, rf_shape_of_rank(1), &indices))
        return rf_error(RF_ERR_SHAPE, "indices has shape %s, expected a vector",
                        rf_shape_text(indices).text);
    RF_TRY(rf_shape_splice(table, 0, 1, indices, &expected));
    if (!rf_shape_merge(rows, expected, NULL))
        return rf_error(RF_ERR_SHAPE, "grad has shape %s, expected %s: one row for each index",
                        rf_shape_text(rows).text, rf_shape_text(expected).text);
    return RF_OK;
}

static double _Complex scalar_of(const rf_tensor *scalar)
{
    RF_FOR_INEXACT(scalar->dtype, return *(const element *)scalar->data);
    return 0;
}

static void read_update(const rf_kernel_args *args, rf_update *update)
{
    const rf_apply_form *form = args->def->context;
    const apply_attrs *attrs = args->attrs;
    *update = (rf_update){
        .rule = form->rule,
        .dtype = args->in[0].dtype,
        .variable = args->in[0].data,
        .nesterov = attrs->use_nesterov,
        .keeps_slots = !attrs->update_slots,
    };
    for (size_t i = 1, n_scalars = 0; i < args->n_in; i++) {
        if (args->def->inputs[i].flags & RF_INPUT_REF)
            update->slots[i - 1] = args->in[i].data;
        else if (args->def->inputs[i].flags & RF_INPUT_SCALAR)
            update->scalars[form->scalars[n_scalars++]] = scalar_of(&args->in[i]);
        else if (args->in[i].dtype == update->dtype)
            update->gradient = args->in[i].data;
    }
}

static rf_status compute_dense(const rf_kernel_args *args)
{
    rf_update update;
    read_update(args, &update);
    rf_update_elements(&update, rf_tensor_count(&args->in[0]), args->threads);
    return RF_OK;
}

static const rf_tensor *indices_of(const rf_kernel_args *args)
{
    return &args->in[sparse_gradient_input(args->def) + 1];
}

static size_t sparse_scratch_bytes(const rf_kernel_args *args)
{
    return rf_tensor_count(indices_of(args)) * sizeof(int64_t);
}

static rf_status compute_sparse(const rf_kernel_args *args)
{
    const rf_tensor *indices = indices_of(args);
    const rf_table *table = rf_kernel_table(args, 0);
    rf_shape shape = args->in[0].shape;
    if (!table || !table->form.is_keyed)
        RF_TRY(rf_indices_check(indices, shape.dims[0], "index"));
    rf_update update;
    read_update(args, &update);
    if (!args->tables) {
        rf_update_rows(&update, indices, rf_shape_product(shape, 1, shape.rank), args->threads);
        return RF_OK;
    }
    size_t n_variables = 1;
    while (args->def->inputs[n_variables].flags & RF_INPUT_REF)
        n_variables++;
    const rf_update_share share = { indices, args->scratch, args->in == args->calls[0]->in,
                                    args->in == args->calls[args->n_workers - 1]->in };
    return rf_table_update(args->tables, n_variables, update, &share, args->threads);
}

/* ---- Their signatures ---- */

/* clang-format off */
#define VARIABLE(name) { (name), "T", DTYPES, RF_INPUT_REF }
#define SCALAR(name)   { (name), "T", DTYPES, RF_INPUT_SCALAR }
#define DENSE(name)    { (name), "T", DTYPES, 0 }
#define SPARSE(name)   DENSE(name), { "indices", "Tindices", RF_INDICES, RF_INPUT_IDS }

/* INPUTS(GRADIENT) lists an op's inputs, and the further arguments say what the scalars among them
 * mean. */
#define SPARSE_APPLY_OP(suffix, sparse_name, rule, attr_defs, INPUTS, ...)                   \
    static const rf_apply_form form_##suffix = { (rule), { __VA_ARGS__ } };                  \
    const rf_op_def rf_op_sparse_apply_##suffix = {                                          \
        .name = (sparse_name), .symbol = "sparse_apply_" #suffix,                            \
        .inputs = { INPUTS(SPARSE) },                                                        \
        .n_outputs = 1, .attrs = (attr_defs), .attrs_size = sizeof(apply_attrs),             \
        .flags = RF_OP_TABLES, .context = &form_##suffix, .infer = infer_sparse,             \
        .scratch_bytes = sparse_scratch_bytes, .compute = compute_sparse,                    \
    };                                                                                       \
    RF_REGISTER_OP(rf_op_sparse_apply_##suffix)

/* Defines the dense op too. */
#define APPLY_OPS(suffix, dense_name, sparse_name, rule, attr_defs, INPUTS, ...)             \
    SPARSE_APPLY_OP(suffix, sparse_name, rule, attr_defs, INPUTS, __VA_ARGS__)               \
    const rf_op_def rf_op_apply_##suffix = {                                                 \
        .name = (dense_name), .symbol = "apply_" #suffix, .inputs = { INPUTS(DENSE) },       \
        .n_outputs = 1, .attrs = (attr_defs), .attrs_size = sizeof(apply_attrs),             \
        .flags = RF_OP_ELEMENTWISE, .context = &form_##suffix,                               \
        .infer = rf_infer_same_shape, .compute = compute_dense,                              \
    };                                                                                       \
    RF_REGISTER_OP(rf_op_apply_##suffix)

#define DTYPES RF_INEXACT

#define GRADIENT_DESCENT(GRADIENT) VARIABLE("var"), SCALAR("alpha"), GRADIENT("delta")
APPLY_OPS(gradient_descent, "ApplyGradientDescent", "RfSparseApplyGradientDescent",
          RF_GRADIENT_DESCENT, rf_write_attr_defs, GRADIENT_DESCENT, RF_UPDATE_RATE)

#define MOMENTUM(GRADIENT) \
    VARIABLE("var"), VARIABLE("accum"), SCALAR("lr"), GRADIENT("grad"), SCALAR("momentum")
APPLY_OPS(momentum, "ApplyMomentum", "SparseApplyMomentum",
          RF_MOMENTUM, nesterov_attr_defs, MOMENTUM, RF_UPDATE_RATE, RF_UPDATE_MOMENTUM)

#define ADAGRAD(GRADIENT) VARIABLE("var"), VARIABLE("accum"), SCALAR("lr"), GRADIENT("grad")
APPLY_OPS(adagrad, "ApplyAdagrad", "SparseApplyAdagrad",
          RF_ADAGRAD, adagrad_attr_defs, ADAGRAD, RF_UPDATE_RATE)

#define ADAGRAD_V2(GRADIENT) \
    VARIABLE("var"), VARIABLE("accum"), SCALAR("lr"), SCALAR("epsilon"), GRADIENT("grad")
APPLY_OPS(adagrad_v2, "ApplyAdagradV2", "SparseApplyAdagradV2",
          RF_ADAGRAD, adagrad_attr_defs, ADAGRAD_V2, RF_UPDATE_RATE, RF_UPDATE_EPSILON)

#define RMS_PROP_COMMON \
    VARIABLE("ms"), VARIABLE("mom"), SCALAR("lr"), SCALAR("rho"), SCALAR("momentum"), SCALAR("epsilon")
#define RMS_PROP_SCALARS RF_UPDATE_RATE, RF_UPDATE_RHO, RF_UPDATE_MOMENTUM, RF_UPDATE_EPSILON

#define RMS_PROP(GRADIENT) VARIABLE("var"), RMS_PROP_COMMON, GRADIENT("grad")
APPLY_OPS(rms_prop, "ApplyRMSProp", "SparseApplyRMSProp",
          RF_RMS_PROP, rf_write_attr_defs, RMS_PROP, RMS_PROP_SCALARS)

#define ADAM_RATES                                              \
    SCALAR("beta1_power"), SCALAR("beta2_power"), SCALAR("lr"), \
    SCALAR("beta1"), SCALAR("beta2"), SCALAR("epsilon")
#define ADAM_COMMON VARIABLE("var"), VARIABLE("m"), VARIABLE("v"), ADAM_RATES
#define ADAM_SCALARS                                               \
    RF_UPDATE_MOMENTUM_POWER, RF_UPDATE_RHO_POWER, RF_UPDATE_RATE, \
    RF_UPDATE_MOMENTUM, RF_UPDATE_RHO, RF_UPDATE_EPSILON

#define ADAM(GRADIENT) ADAM_COMMON, GRADIENT("grad")
APPLY_OPS(adam, "ApplyAdam", "RfSparseApplyAdam",
          RF_ADAM, nesterov_attr_defs, ADAM, ADAM_SCALARS)

#undef DTYPES
#define DTYPES RF_FLOATS

SPARSE_APPLY_OP(rowwise_adagrad, "RfSparseApplyRowwiseAdagrad",
                RF_ROWWISE_ADAGRAD, rf_write_attr_defs, ADAGRAD_V2, RF_UPDATE_RATE, RF_UPDATE_EPSILON)

#define ADAMW(GRADIENT) ADAM_COMMON, SCALAR("weight_decay"), GRADIENT("grad")
APPLY_OPS(adamw, "RfApplyAdamW", "RfSparseApplyAdamW",
          RF_ADAM, nesterov_attr_defs, ADAMW, ADAM_SCALARS, RF_UPDATE_WEIGHT_DECAY)

#define AMSGRAD(GRADIENT) \
    VARIABLE("var"), VARIABLE("m"), VARIABLE("v"), VARIABLE("vhat"), ADAM_RATES, GRADIENT("grad")
APPLY_OPS(amsgrad, "RfApplyAdamWithAmsgrad", "RfSparseApplyAdamWithAmsgrad",
          RF_AMSGRAD, rf_write_attr_defs, AMSGRAD, ADAM_SCALARS)

APPLY_OPS(keras_momentum, "RfApplyKerasMomentum", "RfSparseApplyKerasMomentum",
          RF_KERAS_MOMENTUM, nesterov_attr_defs, MOMENTUM, RF_UPDATE_RATE, RF_UPDATE_MOMENTUM)

#define CENTERED_RMS_PROP(GRADIENT) VARIABLE("var"), VARIABLE("mg"), RMS_PROP_COMMON, GRADIENT("grad")
APPLY_OPS(centered_rms_prop, "ApplyCenteredRMSProp", "SparseApplyCenteredRMSProp",
          RF_CENTERED_RMS_PROP, rf_write_attr_defs, CENTERED_RMS_PROP, RMS_PROP_SCALARS)

#define FTRL_COMMON(GRADIENT)                                                 \
    VARIABLE("var"), VARIABLE("accum"), VARIABLE("linear"), GRADIENT("grad"), \
    SCALAR("lr"), SCALAR("l1"), SCALAR("l2")
#define FTRL_SCALARS RF_UPDATE_RATE, RF_UPDATE_L1, RF_UPDATE_L2

#define FTRL(GRADIENT) FTRL_COMMON(GRADIENT), SCALAR("lr_power")
APPLY_OPS(ftrl, "ApplyFtrl", "SparseApplyFtrl",
          RF_FTRL, ftrl_attr_defs, FTRL, FTRL_SCALARS, RF_UPDATE_RATE_POWER)

#define FTRL_V2(GRADIENT) FTRL_COMMON(GRADIENT), SCALAR("l2_shrinkage"), SCALAR("lr_power")
APPLY_OPS(ftrl_v2, "ApplyFtrlV2", "SparseApplyFtrlV2",
          RF_FTRL, ftrl_attr_defs, FTRL_V2, FTRL_SCALARS, RF_UPDATE_L2_SHRINKAGE, RF_UPDATE_RATE_POWER)
/* clang-format on */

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
    .attrs = rf_write_attr_defs,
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
    .attrs = rf_write_attr_defs,
    .flags = RF_OP_ELEMENTWISE,
    .infer = rf_infer_same_shape,
    .compute = compute_assign_sub,
};
RF_REGISTER_OP(rf_op_assign_sub)

rf_value rf_assign_sub(rf_graph *g, rf_value variable, rf_value delta)
{
    return rf_graph_add(g, &rf_op_assign_sub, NULL, RF_LIST(variable, delta), NULL);
}
