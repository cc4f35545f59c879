/* The ONNX forms of ops that work element by element, and so in either layout. */
#include "export/onnx/rules.h"

static rf_dtype dtype_of(const rf_onnx_step *s)
{
    return s->node->out[0].dtype;
}

static const char *number(rf_onnx_step *s, int32_t value)
{
    return rf_onnx_scalar(s->file, dtype_of(s), value);
}

static const char *cast(rf_onnx_step *s)
{
    return rf_onnx_cast(s, s->in[0], dtype_of(s));
}

static const char *square(rf_onnx_step *s)
{
    return RF_ONNX_OP(s, "Mul", s->in[0], s->in[0]);
}

static const char *squared_difference(rf_onnx_step *s)
{
    const char *difference = RF_ONNX_OP(s, "Sub", s->in[0], s->in[1]);
    return RF_ONNX_OP(s, "Mul", difference, difference);
}

static const char *rsqrt(rf_onnx_step *s)
{
    const char *root = RF_ONNX_OP(s, "Sqrt", s->in[0]);
    return RF_ONNX_OP(s, "Reciprocal", root);
}

static const char *log_1_plus(rf_onnx_step *s)
{
    const char *sum = RF_ONNX_OP(s, "Add", s->in[0], number(s, 1));
    return RF_ONNX_OP(s, "Log", sum);
}

static const char *not_equal(rf_onnx_step *s)
{
    const char *equal = RF_ONNX_OP(s, "Equal", s->in[0], s->in[1]);
    return RF_ONNX_OP(s, "Not", equal);
}

static const char *relu6(rf_onnx_step *s)
{
    const char *low = number(s, 0);
    return RF_ONNX_OP(s, "Clip", s->in[0], low, number(s, 6));
}

static const char *leaky_relu(rf_onnx_step *s)
{
    return rf_onnx_node(s->file, s->op, s->in, 1,
                        RF_ATTRS(*rf_attrs_find(s->node->attrs, "alpha")));
}

/* ONNX's Div of integers rounds toward zero, but its Mod is a floor's remainder. */
static const char *floor_div(rf_onnx_step *s)
{
    if (rf_dtype_in(dtype_of(s), RF_FLOATS)) {
        const char *quotient = RF_ONNX_OP(s, "Div", s->in[0], s->in[1]);
        return RF_ONNX_OP(s, "Floor", quotient);
    }
    const char *rest = RF_ONNX_OP(s, "Mod", s->in[0], s->in[1]);
    const char *multiple = RF_ONNX_OP(s, "Sub", s->in[0], rest);
    return RF_ONNX_OP(s, "Div", multiple, s->in[1]);
}

static const char *floor_mod(rf_onnx_step *s)
{
    if (!rf_dtype_in(dtype_of(s), RF_FLOATS))
        return RF_ONNX_OP(s, "Mod", s->in[0], s->in[1]);
    const char *multiple = RF_ONNX_OP(s, "Mul", floor_div(s), s->in[1]);
    return RF_ONNX_OP(s, "Sub", s->in[0], multiple);
}

/* A vector of conditions picks whole rows. */
static const char *select_rows(rf_onnx_step *s)
{
    int rank = s->node->out[0].shape.rank, given = rf_edge_tensor(s->node->in[0])->shape.rank;
    if (rank == RF_UNKNOWN || given == RF_UNKNOWN || (given == 1 && s->layout != RF_AS_IS))
        return rf_onnx_refuse(s, "a condition of the same shape as the values");
    const char *condition = s->in[0];
    for (int axis = 1; given == 1 && axis < rank; axis++)
        condition = RF_ONNX_OP(s, "Unsqueeze", condition, RF_ONNX_INTS(s, axis));
    return RF_ONNX_OP(s, s->op, condition, s->in[1], s->in[2]);
}

/* clang-format off */
#define SAME(op) { #op, #op, NULL }
/* clang-format on */

const rf_onnx_rule rf_onnx_elementwise_rules[] = {
    SAME(Abs),
    SAME(Add),
    SAME(BitwiseXor),
    SAME(Ceil),
    SAME(Cos),
    SAME(Elu),
    SAME(Equal),
    SAME(Erf),
    SAME(Exp),
    SAME(Floor),
    SAME(Greater),
    SAME(Less),
    SAME(Log),
    SAME(Mul),
    SAME(Neg),
    SAME(Pow),
    SAME(Reciprocal),
    SAME(Relu),
    SAME(Round),
    SAME(Selu),
    SAME(Sigmoid),
    SAME(Sign),
    SAME(Sin),
    SAME(Softplus),
    SAME(Softsign),
    SAME(Sqrt),
    SAME(Sub),
    SAME(Tan),
    SAME(Tanh),
    { "AddN", "Sum", NULL },
    { "AddV2", "Add", NULL },
    { "BiasAdd", "Add", NULL },
    { "GreaterEqual", "GreaterOrEqual", NULL },
    { "LessEqual", "LessOrEqual", NULL },
    { "LogicalAnd", "And", NULL },
    { "LogicalNot", "Not", NULL },
    { "LogicalOr", "Or", NULL },
    { "Maximum", "Max", NULL },
    { "Minimum", "Min", NULL },
    { "RealDiv", "Div", NULL },
    { "SelectV2", "Where", NULL },
    { "Cast", NULL, cast },
    { "FloorDiv", NULL, floor_div },
    { "FloorMod", NULL, floor_mod },
    { "LeakyRelu", "LeakyRelu", leaky_relu },
    { "Log1p", NULL, log_1_plus },
    { "NotEqual", NULL, not_equal },
    { "Relu6", NULL, relu6 },
    { "Rsqrt", NULL, rsqrt },
    { "Select", "Where", select_rows },
    { "Square", NULL, square },
    { "SquaredDifference", NULL, squared_difference },
    { 0 },
};
