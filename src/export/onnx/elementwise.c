/* The ONNX forms of ops that work element by element, and so in either layout. */
#include "export/onnx/rules.h"

static rf_dtype dtype_of(const rf_onnx_node *n)
{
    return n->source->out[0].dtype;
}

static bool has_floats(const rf_onnx_node *n)
{
    return rf_dtype_in(dtype_of(n), RF_FLOATS);
}

static const char *number(rf_onnx_node *n, double value)
{
    return rf_onnx_scalar(n->file, dtype_of(n), value);
}

static const char *cast(rf_onnx_node *n)
{
    if (rf_attrs_int(n->source->attrs, "Truncate", false) && dtype_of(n) == RF_FLOAT32 &&
        rf_edge_tensor(n->source->in[0])->dtype == RF_FLOAT64)
        return rf_onnx_refuse(n, "a cast that rounds, not one that truncates");
    return rf_onnx_cast(n, n->in[0], dtype_of(n));
}

static const char *add_all(rf_onnx_node *n)
{
    const char *sum = n->in[0];
    for (size_t i = 1; i < n->source->n_in; i++)
        sum = RF_ONNX_OP(n, "Add", sum, n->in[i]);
    return sum;
}

/* ONNX Runtime raises integers to a power in float64, which neither wraps nor has 64 bits. */
static const char *power(rf_onnx_node *n)
{
    if (has_floats(n))
        return RF_ONNX_OP(n, "Pow", n->in[0], n->in[1]);
    const rf_tensor *exponent = rf_edge_tensor(n->source->in[1]);
    if (!exponent->data || exponent->shape.rank != 0 || rf_tensor_int(exponent, 0) < 0)
        return rf_onnx_refuse(n, "an integer's exponent to be one constant, of 0 or more");
    const char *base = n->in[0], *one = number(n, 1);
    const char *result = RF_ONNX_OP(n, "Expand", one, RF_ONNX_OP(n, "Shape", base));
    for (int64_t bits = rf_tensor_int(exponent, 0); bits; bits >>= 1) {
        if (bits & 1)
            result = RF_ONNX_OP(n, "Mul", result, base);
        if (bits > 1)
            base = RF_ONNX_OP(n, "Mul", base, base);
    }
    return result;
}

static const char *square(rf_onnx_node *n)
{
    return RF_ONNX_OP(n, "Mul", n->in[0], n->in[0]);
}

static const char *squared_difference(rf_onnx_node *n)
{
    const char *difference = RF_ONNX_OP(n, "Sub", n->in[0], n->in[1]);
    return RF_ONNX_OP(n, "Mul", difference, difference);
}

static const char *rsqrt(rf_onnx_node *n)
{
    const char *root = RF_ONNX_OP(n, "Sqrt", n->in[0]);
    return RF_ONNX_OP(n, "Reciprocal", root);
}

/* Near 0 the sum rounds x away, so what it lost is put back: log(u) + (x - (u - 1)) / u. */
static const char *log_1_plus(rf_onnx_node *n)
{
    const char *x = n->in[0], *one = number(n, 1), *u = RF_ONNX_OP(n, "Add", x, one);
    const char *lost = RF_ONNX_OP(n, "Sub", x, RF_ONNX_OP(n, "Sub", u, one));
    const char *plain = RF_ONNX_OP(n, "Log", u);
    const char *mended = RF_ONNX_OP(n, "Add", plain, RF_ONNX_OP(n, "Div", lost, u));
    const char *is_small = RF_ONNX_OP(n, "Less", RF_ONNX_OP(n, "Abs", x), one);
    return RF_ONNX_OP(n, "Where", is_small, mended, plain);
}

/* ONNX Runtime's Erf of a NaN is 1. */
static const char *error_function(rf_onnx_node *n)
{
    const char *x = n->in[0], *y = RF_ONNX_OP(n, "Erf", x);
    if (!n->may_be_nan[n->source->in[0].node->id])
        return y;
    return RF_ONNX_OP(n, "Where", RF_ONNX_OP(n, "IsNaN", x), x, y);
}

static const char *not_equal(rf_onnx_node *n)
{
    const char *equal = RF_ONNX_OP(n, "Equal", n->in[0], n->in[1]);
    return RF_ONNX_OP(n, "Not", equal);
}

/* ONNX Runtime's Max, Min, Sign and Clip compare some int64 by their low halves, and its Relu takes
 * none. */
static const char *larger(rf_onnx_node *n, const char *x, const char *y)
{
    return has_floats(n) ? RF_ONNX_OP(n, "Max", x, y)
                         : RF_ONNX_OP(n, "Where", RF_ONNX_OP(n, "Less", x, y), y, x);
}

static const char *smaller(rf_onnx_node *n, const char *x, const char *y)
{
    return has_floats(n) ? RF_ONNX_OP(n, "Min", x, y)
                         : RF_ONNX_OP(n, "Where", RF_ONNX_OP(n, "Less", x, y), x, y);
}

static const char *maximum(rf_onnx_node *n)
{
    return larger(n, n->in[0], n->in[1]);
}

static const char *minimum(rf_onnx_node *n)
{
    return smaller(n, n->in[0], n->in[1]);
}

static const char *sign(rf_onnx_node *n)
{
    if (has_floats(n))
        return RF_ONNX_OP(n, "Sign", n->in[0]);
    const char *at_least = larger(n, n->in[0], number(n, -1));
    return smaller(n, at_least, number(n, 1));
}

static const char *relu(rf_onnx_node *n)
{
    return has_floats(n) ? RF_ONNX_OP(n, "Relu", n->in[0]) : larger(n, n->in[0], number(n, 0));
}

static const char *relu6(rf_onnx_node *n)
{
    const char *low = number(n, 0), *high = number(n, 6);
    return has_floats(n) ? RF_ONNX_OP(n, "Clip", n->in[0], low, high)
                         : smaller(n, larger(n, n->in[0], low), high);
}

static const char *leaky_relu(rf_onnx_node *n)
{
    return rf_onnx_add_node(n->file, n->op, n->in, 1,
                            RF_ATTRS(*rf_attrs_find(n->source->attrs, "alpha")));
}

/* Dividing the least integer by -1 traps, so 1 takes that divisor's place. */
static const char *safe_divisor(rf_onnx_node *n)
{
    const char *is_minus_one = RF_ONNX_OP(n, "Equal", n->in[1], number(n, -1));
    return RF_ONNX_OP(n, "Where", is_minus_one, number(n, 1), n->in[1]);
}

/* ONNX's Div of integers rounds toward zero, but its Mod is a floor's remainder. Where the two
 * disagree, the quotient is one too large. */
static const char *floor_div(rf_onnx_node *n)
{
    const char *x = n->in[0];
    if (has_floats(n))
        return RF_ONNX_OP(n, "Floor", RF_ONNX_OP(n, "Div", x, n->in[1]));
    const char *y = safe_divisor(n), *quotient = RF_ONNX_OP(n, "Div", x, y);
    const char *rest = RF_ONNX_OP(n, "Sub", x, RF_ONNX_OP(n, "Mul", quotient, y));
    const char *agree = RF_ONNX_OP(n, "Equal", rest, RF_ONNX_OP(n, "Mod", x, y));
    const char *lower = RF_ONNX_OP(n, "Sub", quotient, number(n, 1));
    quotient = RF_ONNX_OP(n, "Where", agree, quotient, lower);
    return RF_ONNX_OP(n, "Mul", quotient, RF_ONNX_OP(n, "Div", n->in[1], y)); /* by -1 after all */
}

/* For floats ONNX has only C's fmod(), whose result has the sign of x. */
static const char *floor_mod(rf_onnx_node *n)
{
    if (!has_floats(n))
        return RF_ONNX_OP(n, "Mod", n->in[0], safe_divisor(n));
    const char *y = n->in[1];
    const char *rest = rf_onnx_add_node(n->file, "Mod", n->in, 2, RF_ATTRS(RF_ATTR_INT("fmod", 1)));
    const char *signed_rest = RF_ONNX_OP(n, "Mul", rest, RF_ONNX_OP(n, "Sign", y));
    const char *signs_differ = RF_ONNX_OP(n, "Less", signed_rest, number(n, 0));
    return RF_ONNX_OP(n, "Where", signs_differ, RF_ONNX_OP(n, "Add", rest, y), rest);
}

/* A vector of conditions picks whole rows. */
static const char *select_rows(rf_onnx_node *n)
{
    int rank = n->source->out[0].shape.rank, given = rf_edge_tensor(n->source->in[0])->shape.rank;
    if (rank == RF_UNKNOWN || given == RF_UNKNOWN || (given == 1 && n->layout != RF_AS_IS))
        return rf_onnx_refuse(n, "a condition of the same shape as the values");
    const char *condition = n->in[0];
    for (int axis = 1; given == 1 && axis < rank; axis++)
        condition = RF_ONNX_OP(n, "Unsqueeze", condition, RF_ONNX_INTS(n, axis));
    return RF_ONNX_OP(n, n->op, condition, n->in[1], n->in[2]);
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
    SAME(Exp),
    SAME(Floor),
    SAME(Greater),
    SAME(Less),
    SAME(Log),
    SAME(Mul),
    SAME(Neg),
    SAME(Reciprocal),
    SAME(Round),
    SAME(Selu),
    SAME(Sigmoid),
    SAME(Sin),
    SAME(Softplus),
    SAME(Softsign),
    SAME(Sqrt),
    SAME(Sub),
    SAME(Tan),
    SAME(Tanh),
    { "AddV2", "Add", NULL },
    { "BiasAdd", "Add", NULL },
    { "GreaterEqual", "GreaterOrEqual", NULL },
    { "LessEqual", "LessOrEqual", NULL },
    { "LogicalAnd", "And", NULL },
    { "LogicalNot", "Not", NULL },
    { "LogicalOr", "Or", NULL },
    { "RealDiv", "Div", NULL },
    { "SelectV2", "Where", NULL },
    { "AddN", NULL, add_all },
    { "Cast", NULL, cast },
    { "Erf", NULL, error_function },
    { "FloorDiv", NULL, floor_div },
    { "FloorMod", NULL, floor_mod },
    { "LeakyRelu", "LeakyRelu", leaky_relu },
    { "Log1p", NULL, log_1_plus },
    { "Maximum", NULL, maximum },
    { "Minimum", NULL, minimum },
    { "NotEqual", NULL, not_equal },
    { "Pow", NULL, power },
    { "Relu", NULL, relu },
    { "Relu6", NULL, relu6 },
    { "Rsqrt", NULL, rsqrt },
    { "Select", "Where", select_rows },
    { "Sign", NULL, sign },
    { "Square", NULL, square },
    { "SquaredDifference", NULL, squared_difference },
    { 0 },
};
