/* Comparisons, logic and selection, with broadcasting. */
#include "ops/elementwise.h"
#include "rankflow/ops.h"

/* ---- Comparisons ---- */

static rf_status infer_predicate(const rf_infer_args *args)
{
    RF_TRY(rf_infer_broadcast(args));
    args->out[0].dtype = RF_BOOL;
    return RF_OK;
}

#define COMPARISON(builder, op_name, sign, dtypes, loop)               \
    RF_BINARY_OP(builder, dtypes, .name = (op_name), .symbol = (sign), \
                 RF_ELEMENTWISE(loop, infer_predicate))

COMPARISON(rf_equal, "Equal", "==", RF_ANY_DTYPE, rf_loop_equal)
COMPARISON(rf_not_equal, "NotEqual", "!=", RF_ANY_DTYPE, rf_loop_not_equal)
COMPARISON(rf_less, "Less", "<", RF_REALS, rf_loop_less)
COMPARISON(rf_less_equal, "LessEqual", "<=", RF_REALS, rf_loop_less_equal)
COMPARISON(rf_greater, "Greater", ">", RF_REALS, rf_loop_greater)
COMPARISON(rf_greater_equal, "GreaterEqual", ">=", RF_REALS, rf_loop_greater_equal)

RF_UNARY_OP(rf_is_finite, RF_FLOATS, .name = "IsFinite", .symbol = "is_finite",
            RF_ELEMENTWISE(rf_loop_is_finite, infer_predicate))

/* ---- Logic. These inputs can only be bool, so no attribute records their dtype. ---- */

/* clang-format off */
#define BOOL_INPUT(name) { (name), NULL, RF_ONLY(RF_BOOL), 0 }
/* clang-format on */

static const rf_op_def op_logical_and = {
    .name = "LogicalAnd",
    .symbol = "&&",
    .inputs = { BOOL_INPUT("x"), BOOL_INPUT("y") },
    RF_ELEMENTWISE(rf_loop_logical_and, rf_infer_broadcast),
};
RF_REGISTER_OP(op_logical_and)

rf_value rf_logical_and(rf_graph *g, rf_value x, rf_value y)
{
    return rf_graph_add(g, &op_logical_and, NULL, RF_LIST(x, y), NULL);
}

static const rf_op_def op_logical_or = {
    .name = "LogicalOr",
    .symbol = "||",
    .inputs = { BOOL_INPUT("x"), BOOL_INPUT("y") },
    RF_ELEMENTWISE(rf_loop_logical_or, rf_infer_broadcast),
};
RF_REGISTER_OP(op_logical_or)

rf_value rf_logical_or(rf_graph *g, rf_value x, rf_value y)
{
    return rf_graph_add(g, &op_logical_or, NULL, RF_LIST(x, y), NULL);
}

static const rf_op_def op_logical_not = {
    .name = "LogicalNot",
    .symbol = "!",
    .inputs = { BOOL_INPUT("x") },
    RF_ELEMENTWISE(rf_loop_logical_not, rf_infer_like_input),
};
RF_REGISTER_OP(op_logical_not)

rf_value rf_logical_not(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_logical_not, NULL, &x, 1, NULL);
}

/* ---- SelectV2 ---- */

static void select_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_gradient_of_choice(g, args, args->in[0]);
}

static const rf_op_def op_select = {
    .name = "SelectV2",
    .symbol = "select",
    .inputs = { BOOL_INPUT("condition"),
                { "t", "T", RF_ANY_DTYPE, 0 },
                { "e", "T", RF_ANY_DTYPE, 0 } },
    RF_ELEMENTWISE(rf_loop_select, rf_infer_broadcast),
    .gradient = select_gradient,
};
RF_REGISTER_OP(op_select)

rf_value rf_select(rf_graph *g, rf_value condition, rf_value x, rf_value y)
{
    return rf_graph_add(g, &op_select, NULL, RF_LIST(condition, x, y), NULL);
}
