#include "ops/control.h"

#include <string.h>

#include "ops/basic.h"

/* ---- Gates and merges. STATEFUL keeps them from being folded; plans have an Identity. ---- */

typedef struct {
    bool when;
} gate_attrs;

static const rf_attr_def gate_attr_defs[] = { RF_REQUIRED(gate_attrs, when, BOOL), { 0 } };

const rf_op_def rf_op_gate = {
    .name = "RfGate",
    .inputs = { { "data", "T", RF_ANY_DTYPE, 0 },
                { "pred", NULL, RF_ONLY(RF_BOOL), RF_INPUT_CONST | RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .attrs = gate_attr_defs,
    .attrs_size = sizeof(gate_attrs),
    .flags = RF_OP_STATEFUL,
    .infer = rf_infer_like_input,
};
RF_REGISTER_OP(rf_op_gate)

static rf_status infer_merge(const rf_infer_args *args)
{
    args->out[0] = args->in[0];
    for (size_t i = 1; i < args->n_in; i++)
        args->out[0].shape = rf_shape_common(args->out[0].shape, args->in[i].shape);
    return RF_OK;
}

const rf_op_def rf_op_merge = {
    .name = "RfMerge",
    .inputs = { { "inputs", "T", RF_ANY_DTYPE, RF_INPUT_LIST } },
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_merge,
};
RF_REGISTER_OP(rf_op_merge)

/* ---- RfPeek. ELEMENTWISE has each shard copied on its own task, so none is sent unset. ---- */

static rf_status compute_peek(const rf_kernel_args *args)
{
    memcpy(args->out[0].data, args->in[0].data, rf_tensor_bytes(&args->out[0]));
    return RF_OK;
}

const rf_op_def rf_op_peek = {
    .name = "RfPeek",
    .inputs = { { "variable", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ELEMENTWISE | RF_OP_PEEKS,
    .infer = rf_infer_like_input,
    .compute = compute_peek,
    .gradient = rf_gradient_pass_through,
};
RF_REGISTER_OP(rf_op_peek)

/* ---- Assertions ---- */

typedef struct {
    const char *message;
} assert_attrs;

static const rf_attr_def assert_attr_defs[] = {
    RF_DEFAULT(assert_attrs, message, STRING, ""),
    { 0 },
};

static rf_status compute_assert(const rf_kernel_args *args)
{
    const char *message = ((const assert_attrs *)args->attrs)->message;
    if (rf_tensor_int(&args->in[0], 0))
        return RF_OK;
    return rf_error(RF_ERR_ARGUMENT, "the assertion failed%s%s", message[0] ? ": " : "", message);
}

const rf_op_def rf_op_assert = {
    .name = "RfAssert",
    .inputs = { { "condition", NULL, RF_ONLY(RF_BOOL), RF_INPUT_SCALAR } },
    .attrs = assert_attr_defs,
    .attrs_size = sizeof(assert_attrs),
    .flags = RF_OP_STATEFUL,
    .compute = compute_assert,
};
RF_REGISTER_OP(rf_op_assert)
