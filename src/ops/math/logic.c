/* Comparisons, logic and selection, with broadcasting. */
#include "ops/math/elementwise.h"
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

COMPARISON(rf_less, "Less", "<", RF_REALS, rf_loop_less)
COMPARISON(rf_less_equal, "LessEqual", "<=", RF_REALS, rf_loop_less_equal)
COMPARISON(rf_greater, "Greater", ">", RF_REALS, rf_loop_greater)
COMPARISON(rf_greater_equal, "GreaterEqual", ">=", RF_REALS, rf_loop_greater_equal)

typedef struct {
    bool incompatible_shape_error; /* otherwise such tensors are unequal, as a whole */
} equality_attrs;

static const rf_attr_def equality_attr_defs[] = {
    RF_DEFAULT(equality_attrs, incompatible_shape_error, BOOL, true),
    { 0 },
};

static rf_status infer_equality(const rf_infer_args *args)
{
    rf_status status = infer_predicate(args);
    if (status == RF_OK || ((const equality_attrs *)args->attrs)->incompatible_shape_error)
        return status;
    args->out[0] = (rf_tensor){ RF_BOOL, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status compute_equality(const rf_kernel_args *args)
{
    bool incompatible = !args->out[0].shape.rank && args->in[0].shape.rank;
    if (!incompatible)
        return rf_compute_elementwise(args);
    rf_loop *const *loop = args->def->context;
    *(uint8_t *)args->out[0].data = *loop == rf_loop_not_equal;
    return RF_OK;
}

#define EQUALITY(builder, op_name, sign, loop)                                      \
    RF_BINARY_OP(builder, RF_C_DTYPES, .name = (op_name), .symbol = (sign),         \
                 .attrs = equality_attr_defs, .attrs_size = sizeof(equality_attrs), \
                 RF_ELEMENTWISE_BY(compute_equality, loop, infer_equality))

EQUALITY(rf_equal, "Equal", "==", rf_loop_equal)
EQUALITY(rf_not_equal, "NotEqual", "!=", rf_loop_not_equal)

RF_UNARY_DEF(op_is_nan, RF_FLOATS, .name = "IsNan", .symbol = "is_nan",
             RF_ELEMENTWISE(rf_loop_is_nan, infer_predicate))
RF_UNARY_DEF(op_is_inf, RF_FLOATS, .name = "IsInf", .symbol = "is_inf",
             RF_ELEMENTWISE(rf_loop_is_inf, infer_predicate))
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

/* ---- Select: t and e have one shape, and the condition has that, or its first axis, or none ----
 */

static rf_status infer_old_select(const rf_infer_args *args)
{
    rf_shape condition = args->in[0].shape, shape;
    bool fits = rf_shape_merge(args->in[1].shape, args->in[2].shape, &shape);
    if (fits && condition.rank == 1 && shape.rank > 1)
        fits = rf_shape_merge(condition, RF_SHAPE(shape.dims[0]), NULL);
    else if (fits && condition.rank > 0 && (condition.rank > 1 || shape.rank != RF_UNKNOWN))
        fits = rf_shape_merge(condition, shape, &shape);
    if (!fits)
        return rf_error(RF_ERR_SHAPE, "a condition of shape %s cannot choose between %s and %s",
                        rf_shape_text(condition).text, rf_shape_text(args->in[1].shape).text,
                        rf_shape_text(args->in[2].shape).text);
    args->out[0] = (rf_tensor){ args->in[1].dtype, shape, NULL };
    return RF_OK;
}

static rf_status compute_old_select(const rf_kernel_args *args)
{
    rf_tensor in[] = { args->in[0], args->in[1], args->in[2] };
    while (in[0].shape.rank < in[1].shape.rank)
        in[0].shape.dims[in[0].shape.rank++] = 1;
    rf_loop_broadcast(rf_loop_select, in, RF_LENGTH(in), args->out, args->threads);
    return RF_OK;
}

static void old_select_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value condition = args->in[0], dy = args->dy[0], zeros = rf_zeros_like(g, dy);
    if (args->wanted[1])
        args->dx[1] = rf_graph_add(g, args->def, NULL, RF_LIST(condition, dy, zeros), NULL);
    if (args->wanted[2])
        args->dx[2] = rf_graph_add(g, args->def, NULL, RF_LIST(condition, zeros, dy), NULL);
}

static const rf_op_def op_old_select = {
    .name = "Select",
    .symbol = "select",
    .inputs = { BOOL_INPUT("condition"),
                { "t", "T", RF_ANY_DTYPE, 0 },
                { "e", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .infer = infer_old_select,
    .compute = compute_old_select,
    .gradient = old_select_gradient,
};
RF_REGISTER_OP(op_old_select)
