/* First and second derivatives of element-wise ops and reductions, by finite differences. */
#include "graph/graph.h"
#include "support/gradient_check.h"
#include "support/numbers.h"

typedef struct {
    test_function *function;
    const void *context;
    size_t count, index;
} derivative;

/* The sine makes the gradient that reaches the op depend on x too, and not vanish at 0. */
static rf_value build_derivative(rf_graph *g, const rf_value *x, const void *context)
{
    const derivative *d = context;
    rf_value dx[TEST_MAX_INPUTS];
    ASSERT_OK(rf_gradients(g, rf_sin(g, d->function(g, x, d->context)), x, d->count, dx));
    return rf_value_is_valid(dx[d->index]) ? dx[d->index] : rf_zeros_like(g, x[d->index]);
}

static void check_twice(const char *name, test_function *function, const void *context,
                        const test_input *inputs, size_t count)
{
    test_check_gradients(name, function, context, inputs, count);
    for (size_t i = 0; i < count; i++)
        test_check_gradients(name, build_derivative, &(derivative){ function, context, count, i },
                             inputs, count);
}

/* ---- One input ---- */

typedef struct {
    const char *name;
    rf_value (*build)(rf_graph *g, rf_value x);
    double low, high;
} unary_case;

static const unary_case unary_cases[] = {
    { "negative", rf_negative, -1, 1 }, { "abs", rf_abs, -1, 1 },
    { "sign", rf_sign, -1, 1 },         { "reciprocal", rf_reciprocal, 0.5, 2 },
    { "square", rf_square, -2, 2 },     { "sqrt", rf_sqrt, 0.5, 2 },
    { "rsqrt", rf_rsqrt, 0.5, 2 },      { "exp", rf_exp, -1, 1 },
    { "log", rf_log, 0.5, 2 },          { "log1p", rf_log1p, -0.5, 2 },
    { "sin", rf_sin, -3, 3 },           { "cos", rf_cos, -3, 3 },
    { "tan", rf_tan, -1, 1 },           { "tanh", rf_tanh, -2, 2 },
    { "sigmoid", rf_sigmoid, -3, 3 },   { "relu", rf_relu, -1, 1 },
    { "floor", rf_floor, -3, 3 },       { "ceil", rf_ceil, -3, 3 },
    { "round", rf_round, -3, 3 },
};

static rf_value build_unary(rf_graph *g, const rf_value *x, const void *context)
{
    return ((const unary_case *)context)->build(g, x[0]);
}

START_TEST(unary_ops)
{
    const unary_case *c = &unary_cases[_i];
    check_twice(c->name, build_unary, c, TEST_INPUTS({ RF_SHAPE(3, 5), c->low, c->high, NULL }));
}
END_TEST

/* ---- Two inputs ---- */

typedef struct {
    const char *name;
    rf_value (*build)(rf_graph *g, rf_value x, rf_value y);
} binary_case;

static rf_value choose(rf_graph *g, rf_value x, rf_value y)
{
    return rf_select(g, rf_less(g, x, y), x, y);
}

static const binary_case binary_cases[] = {
    { "add", rf_add },
    { "subtract", rf_subtract },
    { "multiply", rf_multiply },
    { "divide", rf_divide },
    { "floor_div", rf_floor_div },
    { "floor_mod", rf_floor_mod },
    { "pow", rf_pow },
    { "maximum", rf_maximum },
    { "minimum", rf_minimum },
    { "squared_difference", rf_squared_difference },
    { "select", choose },
};

static rf_value build_binary(rf_graph *g, const rf_value *x, const void *context)
{
    return ((const binary_case *)context)->build(g, x[0], x[1]);
}

START_TEST(binary_ops_with_broadcasting)
{
    const rf_shape shapes[][2] = {
        { RF_SHAPE(2, 3), RF_SHAPE(2, 3) }, { RF_SHAPE(2, 3), RF_SHAPE(3) },
        { RF_SCALAR, RF_SHAPE(2, 2) },      { RF_SHAPE(2, 1, 3), RF_SHAPE(2, 1) },
        { RF_SHAPE(1, 1), RF_SHAPE(1) },    { RF_SHAPE(0, 2), RF_SHAPE(1, 2) },
    };
    const binary_case *c = &binary_cases[_i];
    for (int i = 0; i < LENGTH(shapes); i++)
        check_twice(c->name, build_binary, c,
                    TEST_INPUTS({ shapes[i][0], 0.5, 2, NULL }, { shapes[i][1], 0.5, 2, NULL }));
}
END_TEST

/* The condition is larger than either branch, and x is both operands of a product. */
static rf_value build_mixture(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    rf_value condition =
        rf_constant(g, rf_tensor_view(RF_BOOL, RF_SHAPE(2, 1), (bool[]){ true, false }));
    rf_value sum = rf_add_n(g, RF_LIST(x[0], rf_multiply(g, x[0], x[0]), x[1]));
    return rf_select(g, condition, sum, rf_pow(g, x[1], rf_scalar(g, rf_value_dtype(x[1]), 3)));
}

START_TEST(sums_and_choices)
{
    check_twice("mixture", build_mixture, NULL,
                TEST_INPUTS({ .shape = RF_SHAPE(3) }, { .shape = RF_SHAPE(3) }));
}
END_TEST

static rf_value build_cast(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_cast(g, rf_sin(g, rf_cast(g, x[0], RF_FLOAT64)), rf_value_dtype(x[0]));
}

START_TEST(casts)
{
    check_twice("cast", build_cast, NULL, TEST_INPUTS({ .shape = RF_SHAPE(4) }));
}
END_TEST

/* ---- Reductions ---- */

typedef struct {
    const char *name;
    rf_value (*build)(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
    rf_ints axes;
    bool keep_dims;
} reduction_case;

static const reduction_case reduction_cases[] = {
    { .name = "sum", .build = rf_reduce_sum },   { .name = "mean", .build = rf_reduce_mean },
    { .name = "prod", .build = rf_reduce_prod }, { .name = "max", .build = rf_reduce_max },
    { .name = "min", .build = rf_reduce_min },
};

static rf_value build_reduction(rf_graph *g, const rf_value *x, const void *context)
{
    const reduction_case *c = context;
    return c->build(g, x[0], c->axes, c->keep_dims);
}

START_TEST(reductions)
{
    const rf_ints axes[] = { RF_ALL_AXES, RF_INTS(1), RF_INTS(2, -3), { .count = 0 } };
    reduction_case c = reduction_cases[_i];
    for (int i = 0; i < 2 * LENGTH(axes); i++) {
        c.axes = axes[i / 2];
        c.keep_dims = i % 2;
        check_twice(c.name, build_reduction, &c, TEST_INPUTS({ .shape = RF_SHAPE(2, 3, 2) }));
    }
    c.axes = RF_INTS(1);
    test_check_gradients(c.name, build_reduction, &c, TEST_INPUTS({ .shape = RF_SHAPE(0, 3) }));
}
END_TEST

START_TEST(products_with_zeros)
{
    const double rows[] = { 2, 3, -1, 0, 2, 3, 0, -2, 0, 0, 0, 0 };
    reduction_case c = { "prod", rf_reduce_prod, RF_INTS(1), false };
    test_input input = { .shape = RF_SHAPE(4, 3), .values = rows };
    check_twice(c.name, build_reduction, &c, &input, 1);
}
END_TEST

/* ---- Kinks, where finite differences have no answer and we follow TensorFlow ---- */

static rf_value gradient_of(rf_value y, rf_value x)
{
    rf_value dx;
    ASSERT_OK(rf_gradients(NULL, y, &x, 1, &dx));
    return dx;
}

START_TEST(kinks)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, -1, 0, 2, 2), two = rf_scalar(NULL, RF_FLOAT32, 2);
    ASSERT_ELEMENTS(gradient_of(rf_relu(NULL, x), x), 0, 0, 1, 1);
    ASSERT_ELEMENTS(gradient_of(rf_abs(NULL, x), x), -1, 0, 1, 1);
    ASSERT_ELEMENTS(gradient_of(rf_maximum(NULL, x, two), x), 0, 0, 1, 1);
    ASSERT_ELEMENTS(gradient_of(rf_maximum(NULL, x, two), two), 2);
    ASSERT_ELEMENTS(gradient_of(rf_reduce_max(NULL, x, RF_ALL_AXES, false), x), 0, 0, 0.5, 0.5);
    ASSERT_ELEMENTS(gradient_of(rf_pow(NULL, TEST_VECTOR(RF_FLOAT32, -3, 0), two), two), 0);
}
END_TEST

START_TEST(a_batch_of_unknown_size_is_not_summed_needlessly)
{
    rf_value x = rf_placeholder(NULL, NULL, RF_FLOAT32, RF_SHAPE(RF_UNKNOWN, 3));
    gradient_of(rf_multiply(NULL, x, TEST_VECTOR(RF_FLOAT32, 1, 2, 3)), x);
    const rf_graph *g = rf_graph_of(x);
    for (size_t i = 0; i < g->nodes.count; i++)
        ck_assert_str_ne(g->nodes.at[i]->def->name, "Sum");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, unary_ops, 0, LENGTH(unary_cases));
    tcase_add_loop_test(cases, binary_ops_with_broadcasting, 0, LENGTH(binary_cases));
    tcase_add_test(cases, sums_and_choices);
    tcase_add_test(cases, casts);
    tcase_add_loop_test(cases, reductions, 0, LENGTH(reduction_cases));
    tcase_add_test(cases, products_with_zeros);
    tcase_add_test(cases, kinks);
    tcase_add_test(cases, a_batch_of_unknown_size_is_not_summed_needlessly);
}
