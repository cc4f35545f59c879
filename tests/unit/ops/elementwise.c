/* Element-wise ops in every dtype, against long double and 128-bit integer arithmetic. */
#include "kernels/cpu/elementwise/loops.h"
#include "support/numbers.h"

#define COUNT 203 /* whole vectors of any width, and a tail */

/* A complex power is several library calls in a row, each good to a unit or two in the last place,
 * and passes their error through exp(). The rest need much less. */
#define ROUNDINGS 8

typedef rf_value unary(rf_graph *g, rf_value x);
typedef rf_value binary(rf_graph *g, rf_value x, rf_value y);
__extension__ typedef __int128 wide;

static rf_value unknown(rf_dtype dtype, rf_shape shape)
{
    return rf_placeholder(NULL, NULL, dtype, shape);
}

/* Where a real input has only a complex answer, the op gives a NaN. */
static void assert_close(rf_value value, const rf_tensor *got, size_t index, test_number want)
{
    if (rf_dtype_in(got->dtype, RF_FLOATS) && cimagl(want) != 0)
        want = NAN;
    test_assert_element(rf_value_name(value), got, index, want,
                        ROUNDINGS * test_epsilon(got->dtype) * (1 + cabsl(want)));
}

/* ---- One input ---- */

static const struct {
    unary *build;
    rf_dtypes dtypes;
} unaries[] = {
    { rf_negative, RF_NUMBERS },   { rf_abs, RF_NUMBERS },
    { rf_sign, RF_NUMBERS },       { rf_square, RF_NUMBERS },
    { rf_reciprocal, RF_INEXACT }, { rf_sqrt, RF_INEXACT },
    { rf_rsqrt, RF_INEXACT },      { rf_exp, RF_INEXACT },
    { rf_log, RF_INEXACT },        { rf_log1p, RF_INEXACT },
    { rf_sin, RF_INEXACT },        { rf_cos, RF_INEXACT },
    { rf_tan, RF_INEXACT },        { rf_tanh, RF_INEXACT },
    { rf_sigmoid, RF_INEXACT },    { rf_floor, RF_FLOATS },
    { rf_ceil, RF_FLOATS },        { rf_round, RF_REALS },
    { rf_relu, RF_REALS },         { rf_is_finite, RF_FLOATS },
    { rf_real, RF_NUMBERS },       { rf_imag, RF_NUMBERS },
    { rf_conj, RF_NUMBERS },       { rf_logical_not, RF_ONLY(RF_BOOL) },
};

static test_number unary_reference(unary *f, test_number x)
{
    long double real = creall(x);
    const struct {
        unary *build;
        test_number value;
    } answers[] = {
        { rf_negative, -x },
        { rf_abs, cabsl(x) },
        { rf_sign, x == 0 ? 0 : x / cabsl(x) },
        { rf_square, x * x },
        { rf_reciprocal, 1 / x },
        { rf_sqrt, csqrtl(x) },
        { rf_rsqrt, 1 / csqrtl(x) },
        { rf_exp, cexpl(x) },
        { rf_log, clogl(x) },
        { rf_log1p, clogl(1 + x) },
        { rf_sin, csinl(x) },
        { rf_cos, ccosl(x) },
        { rf_tan, csinl(x) / ccosl(x) },
        { rf_tanh, csinhl(x) / ccoshl(x) },
        { rf_sigmoid, (1 + ctanhl(x / 2)) / 2 },
        { rf_floor, floorl(real) },
        { rf_ceil, ceill(real) },
        { rf_round, roundl(real) },
        { rf_relu, fmaxl(real, 0) },
        { rf_is_finite, 1 },
        { rf_real, real },
        { rf_imag, cimagl(x) },
        { rf_conj, conjl(x) },
        { rf_logical_not, x == 0 },
    };
    for (int i = 0; i < LENGTH(answers); i++)
        if (answers[i].build == f)
            return answers[i].value;
    return NAN;
}

static void check_unary(unary *f, rf_tensor x)
{
    rf_value value = f(NULL, rf_constant(NULL, x));
    rf_tensor got = test_folded(value);
    bool to_parts =
        rf_dtype_in(x.dtype, RF_COMPLEXES) && (f == rf_abs || f == rf_real || f == rf_imag);
    rf_dtype parts = x.dtype == RF_COMPLEX64 ? RF_FLOAT32 : RF_FLOAT64;
    ck_assert_int_eq(got.dtype, f == rf_is_finite ? RF_BOOL : to_parts ? parts : x.dtype);
    ck_assert(rf_shape_equal(got.shape, x.shape));

    for (size_t i = 0; i < rf_tensor_count(&x); i++) {
        test_number in = test_get(&x, i), want = unary_reference(f, in);
        if (rf_dtype_in(x.dtype, RF_INTEGERS))
            want =
                test_wrap(x.dtype, (uint64_t)(f == rf_square ? (wide)in * (wide)in : (wide)want));
        /* Near a pole of the complex sigmoid, 1 + exp(-x) cancels. */
        if (f != rf_sigmoid || cabsl(want) < 4)
            assert_close(value, &got, i, want);
    }
}

START_TEST(unary_ops_match_their_formulas)
{
    uint64_t random = 1;
    for (int k = 0; k < TEST_DTYPES; k++) {
        rf_dtype dtype = test_dtypes[k];
        if (!rf_dtype_in(dtype, unaries[_i].dtypes)) {
            ASSERT_REFUSED(unaries[_i].build(NULL, unknown(dtype, RF_SCALAR)), RF_ERR_TYPE,
                           rf_dtype_name(dtype));
            continue;
        }
        check_unary(unaries[_i].build, test_draw(dtype, RF_SHAPE(COUNT), &random));
        check_unary(unaries[_i].build, test_draw(dtype, RF_SCALAR, &random));
        check_unary(unaries[_i].build, test_draw(dtype, RF_SHAPE(3, 0), &random));
    }
}
END_TEST

/* ---- Two inputs ---- */

static const struct {
    binary *build;
    rf_dtypes dtypes;
    bool compares;
} binaries[] = {
    { rf_add, RF_NUMBERS, false },
    { rf_subtract, RF_NUMBERS, false },
    { rf_multiply, RF_NUMBERS, false },
    { rf_divide, RF_INEXACT, false },
    { rf_floor_div, RF_REALS, false },
    { rf_floor_mod, RF_REALS, false },
    { rf_pow, RF_NUMBERS, false },
    { rf_maximum, RF_REALS, false },
    { rf_minimum, RF_REALS, false },
    { rf_squared_difference, RF_NUMBERS, false },
    { rf_equal, RF_ANY_DTYPE, true },
    { rf_not_equal, RF_ANY_DTYPE, true },
    { rf_less, RF_REALS, true },
    { rf_less_equal, RF_REALS, true },
    { rf_greater, RF_REALS, true },
    { rf_greater_equal, RF_REALS, true },
    { rf_logical_and, RF_ONLY(RF_BOOL), true },
    { rf_logical_or, RF_ONLY(RF_BOOL), true },
};

static test_number binary_reference(binary *f, test_number x, test_number y)
{
    long double a = creall(x), b = creall(y);
    const struct {
        binary *build;
        test_number value;
    } answers[] = {
        { rf_add, x + y },
        { rf_subtract, x - y },
        { rf_multiply, x * y },
        { rf_divide, x / y },
        { rf_floor_div, floorl(a / b) },
        { rf_floor_mod, a - floorl(a / b) * b },
        { rf_pow, cpowl(x, y) },
        { rf_maximum, fmaxl(a, b) },
        { rf_minimum, fminl(a, b) },
        { rf_squared_difference, cabsl(x - y) * cabsl(x - y) },
        { rf_equal, x == y },
        { rf_not_equal, x != y },
        { rf_less, a < b },
        { rf_less_equal, a <= b },
        { rf_greater, a > b },
        { rf_greater_equal, a >= b },
        { rf_logical_and, a + b == 2 },
        { rf_logical_or, a + b > 0 },
    };
    for (int i = 0; i < LENGTH(answers); i++)
        if (answers[i].build == f)
            return answers[i].value;
    return NAN;
}

/* The low 64 bits of the exact result. */
static uint64_t integer_reference(binary *f, wide x, wide y)
{
    wide rest = y ? (x % y + y) % y : 0;
    uint64_t power = 1;
    for (wide i = 0; f == rf_pow && i < y; i++)
        power *= (uint64_t)x;
    return f == rf_add                  ? (uint64_t)(x + y)
           : f == rf_subtract           ? (uint64_t)(x - y)
           : f == rf_multiply           ? (uint64_t)(x * y)
           : f == rf_floor_div && y     ? (uint64_t)((x - rest) / y)
           : f == rf_floor_mod          ? (uint64_t)rest
           : f == rf_pow                ? power
           : f == rf_squared_difference ? (uint64_t)(x - y) * (uint64_t)(x - y)
           : f == rf_maximum            ? (uint64_t)(x > y ? x : y)
                                        : (uint64_t)(x < y ? x : y);
}

START_TEST(binary_ops_match_their_formulas)
{
    binary *f = binaries[_i].build;
    uint64_t random = 2;
    for (int k = 0; k < TEST_DTYPES; k++) {
        rf_dtype dtype = test_dtypes[k];
        if (!rf_dtype_in(dtype, binaries[_i].dtypes)) {
            rf_value x = unknown(dtype, RF_SCALAR);
            ASSERT_REFUSED(f(NULL, x, x), RF_ERR_TYPE, rf_dtype_name(dtype));
            continue;
        }
        bool wraps = rf_dtype_in(dtype, RF_INTEGERS) && !binaries[_i].compares;
        rf_tensor x = test_draw(dtype, RF_SHAPE(COUNT), &random);
        rf_tensor y = test_draw(dtype, RF_SHAPE(COUNT), &random);
        for (size_t i = 0; i < COUNT; i++) {
            if (i % 7 == 0)
                test_set(&y, i, test_get(&x, i));
            if (wraps && (f == rf_pow || i % 7 == 1 || test_get(&y, i) == 0))
                test_set(&y, i, (long double)(i % 70 + (f != rf_pow)));
        }

        rf_value x_value = rf_constant(NULL, x), value = f(NULL, x_value, rf_constant(NULL, y));
        rf_tensor got = test_folded(value);
        ck_assert_int_eq(got.dtype, binaries[_i].compares ? RF_BOOL : dtype);
        for (size_t i = 0; i < COUNT; i++) {
            test_number a = test_get(&x, i), b = test_get(&y, i);
            assert_close(value, &got, i,
                         wraps ? test_wrap(dtype, integer_reference(f, (wide)a, (wide)b))
                               : binary_reference(f, a, b));
        }
    }
}
END_TEST

START_TEST(mixing_dtypes_names_both)
{
    rf_value x = unknown(RF_FLOAT32, RF_SCALAR), y = unknown(RF_INT16, RF_SCALAR);
    rf_value condition = unknown(RF_BOOL, RF_SCALAR);
    ASSERT_REFUSED(rf_add(NULL, x, y), RF_ERR_TYPE, "float32 with int16");
    ASSERT_REFUSED(rf_less(NULL, y, x), RF_ERR_TYPE, "int16 with float32");
    ASSERT_REFUSED(rf_select(NULL, condition, x, y), RF_ERR_TYPE, "float32 with int16");
    ASSERT_REFUSED(rf_add_n(NULL, RF_LIST(x, x, y)), RF_ERR_TYPE, "float32 with int16");
    ASSERT_REFUSED(rf_select(NULL, x, x, x), RF_ERR_TYPE, "expected bool");
    ASSERT_REFUSED(rf_scale(NULL, y, 0.5), RF_ERR_TYPE, "int16 cannot hold 0.5");
    ASSERT_REFUSED(rf_cast(NULL, x, (rf_dtype)7), RF_ERR_TYPE, "dtype");
}
END_TEST

START_TEST(builders_refuse_invalid_values)
{
    for (int i = 0; i < LENGTH(unaries); i++)
        ASSERT_REFUSED(unaries[i].build(NULL, RF_NONE), RF_ERR_ARGUMENT, "RF_NONE");
    ASSERT_REFUSED(rf_cast(NULL, RF_NONE, RF_NO_DTYPE), RF_ERR_ARGUMENT, "RF_NONE");
    ASSERT_REFUSED(rf_complex(NULL, RF_NONE, RF_NONE), RF_ERR_ARGUMENT, "RF_NONE");
    ASSERT_REFUSED(rf_add_n(NULL, NULL, 0), RF_ERR_ARGUMENT, "0 inputs");
}
END_TEST

/* ---- Corners ---- */

START_TEST(integers_wrap_at_their_limits)
{
    rf_dtype dtype = (const rf_dtype[]){ RF_INT8, RF_INT16, RF_INT32, RF_INT64 }[_i];
    long double lowest = -ldexpl(1, 8 * (int)rf_dtype_size(dtype) - 1);
    rf_value x = TEST_VECTOR(dtype, lowest, 7, -7, 0), y = TEST_VECTOR(dtype, -1, -2, 2, -3);
    ASSERT_ELEMENTS(rf_floor_div(NULL, x, y), lowest, -4, -4, 0);
    ASSERT_ELEMENTS(rf_floor_mod(NULL, x, y), 0, -1, 1, 0);
    ASSERT_ELEMENTS(rf_negative(NULL, x), lowest, -7, 7, 0);
    ASSERT_ELEMENTS(rf_abs(NULL, x), lowest, 7, 7, 0);
    ASSERT_ELEMENTS(rf_sign(NULL, x), -1, 1, -1, 0);
    ASSERT_ELEMENTS(rf_shift(NULL, x, -1), -lowest - 1, 6, -8, -1);
}
END_TEST

/* A node that cannot be folded fails when it runs, as its test value does at once. */
START_TEST(impossible_integer_results_are_errors)
{
    rf_value x = rf_set_test_value(NULL, unknown(RF_INT32, RF_SHAPE(2)),
                                   test_folded(TEST_VECTOR(RF_INT32, 4, 5)));
    ASSERT_REFUSED(rf_floor_div(NULL, x, TEST_VECTOR(RF_INT32, 1, 0)), RF_ERR_NUMERIC,
                   "division by zero: element 1");
    ASSERT_REFUSED(rf_floor_mod(NULL, x, TEST_VECTOR(RF_INT32, 0)), RF_ERR_NUMERIC, "by zero");
    ASSERT_REFUSED(rf_pow(NULL, x, TEST_VECTOR(RF_INT32, 2, -3)), RF_ERR_NUMERIC, "is -3");

    rf_value nothing = rf_constant(NULL, test_zeros(RF_INT32, RF_SHAPE(0)));
    ck_assert_int_eq(
        test_folded(rf_floor_div(NULL, nothing, TEST_VECTOR(RF_INT32, 0))).shape.dims[0], 0);
}
END_TEST

START_TEST(special_floats_keep_their_meaning)
{
    rf_dtype dtype = test_dtypes[_i];
    rf_value x = TEST_VECTOR(dtype, NAN, 1, INFINITY, -INFINITY, 0);
    rf_value y = TEST_VECTOR(dtype, 1, NAN, 0, 0, 0);
    ASSERT_ELEMENTS(rf_maximum(NULL, x, y), NAN, NAN, INFINITY, 0, 0);
    ASSERT_ELEMENTS(rf_minimum(NULL, x, y), NAN, NAN, 0, -INFINITY, 0);
    ASSERT_ELEMENTS(rf_divide(NULL, x, y), NAN, NAN, INFINITY, -INFINITY, NAN);
    ASSERT_ELEMENTS(rf_greater_equal(NULL, x, y), 0, 0, 1, 0, 1);
    ASSERT_ELEMENTS(rf_not_equal(NULL, x, x), 1, 0, 0, 0, 0);
    ASSERT_ELEMENTS(rf_is_finite(NULL, x), 0, 1, 0, 0, 1);
    ASSERT_ELEMENTS(rf_relu(NULL, x), NAN, 1, INFINITY, 0, 0);
    ASSERT_ELEMENTS(rf_sign(NULL, x), NAN, 1, 1, -1, 0);
    ASSERT_ELEMENTS(rf_sigmoid(NULL, TEST_VECTOR(dtype, -1000, 0, 1000)), 0, 0.5, 1);
    ASSERT_ELEMENTS(rf_round(NULL, TEST_VECTOR(dtype, 0.5, 1.5, 2.5, -0.5, -3.5)), 0, 2, 2, 0, -4);
    ASSERT_ELEMENTS(rf_log1p(NULL, TEST_VECTOR(dtype, 0x1p-80)), 0x1p-80);
}
END_TEST

/* Relative to the result, however small, and with the same bits in a vector as alone. */
START_TEST(tanh_and_sigmoid_are_good_to_three_roundings)
{
    enum {
        STEP = 0x10001,
        SAMPLES = 0x10000
    };
    static float x[SAMPLES], y[SAMPLES];
    const float special[] = { 0, -0.0F, INFINITY, -INFINITY, 0.25F, -87 };
    for (uint32_t i = 0; i < SAMPLES; i++)
        memcpy(&x[i], &(uint32_t){ i * STEP }, sizeof *x);
    memcpy(x + 1, special, sizeof special);
    rf_loop *loop = _i ? rf_loop_sigmoid : rf_loop_tanh;
    loop(&(rf_loop_args){ RF_FLOAT32, SAMPLES, { x }, y });
    size_t wrong = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        float alone;
        loop(&(rf_loop_args){ RF_FLOAT32, 1, { &x[i] }, &alone });
        double want = !_i ? tanh((double)x[i]) : x[i] < -87 ? 0 : 1 / (1 + exp(-(double)x[i]));
        bool is_close =
            fabs(y[i] - want) <= 3 * 0x1p-23 * fabs(want) && !signbit(y[i]) == !signbit(want);
        wrong += isnan(x[i]) ? !isnan(y[i]) || !isnan(alone) : !is_close || alone != y[i];
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

START_TEST(complex_numbers_are_made_of_parts)
{
    rf_value real = TEST_VECTOR(test_dtypes[_i], 0, 0x1p-80, 3);
    rf_value z = rf_complex(NULL, real, TEST_VECTOR(test_dtypes[_i], 0, 0x1p-70, -4));
    ck_assert_int_eq(rf_value_dtype(z), test_dtypes[_i + 2]);
    ASSERT_ELEMENTS(z, 0, 0x1p-80 + 0x1p-70 * I, 3 - 4 * I);
    ASSERT_ELEMENTS(rf_pow(NULL, z, rf_scalar(NULL, rf_value_dtype(z), 0)), 1, 1, 1);

    /* log(1 + z) = z - z^2 / 2 + ..., and z^2 is far below z's last place. */
    rf_tensor logarithms = test_folded(rf_log1p(NULL, z));
    test_assert_element("log1p", &logarithms, 1, 0x1p-80 + 0x1p-70 * I, 0x1p-120L);
}
END_TEST

START_TEST(casts_keep_what_fits)
{
    uint64_t random = 3;
    rf_dtype from = test_dtypes[_i / TEST_DTYPES], to = test_dtypes[_i % TEST_DTYPES];
    rf_tensor x = test_draw(from, RF_SHAPE(COUNT), &random), want = test_zeros(to, x.shape);
    test_set(&x, 0, 0);
    rf_tensor got = test_folded(rf_cast(NULL, rf_constant(NULL, x), to));
    ck_assert_int_eq(got.dtype, to);
    for (size_t i = 0; i < COUNT; i++) {
        test_number number = test_get(&x, i);
        if (to == RF_BOOL)
            number = creall(number) != 0;
        else if (to == RF_UINT8 && rf_dtype_in(from, RF_INEXACT))
            number = fmaxl(creall(number), 0);
        else if (rf_dtype_in(to, RF_INTEGERS))
            number = test_wrap(to, (uint64_t)(wide)number);
        test_set(&want, i, number);
        test_assert_element(rf_dtype_name(from), &got, i, test_get(&want, i), 0);
    }
}
END_TEST

START_TEST(floats_saturate_as_integers)
{
    rf_value x = TEST_VECTOR(test_dtypes[_i], NAN, INFINITY, -1e30, 0x1p63, 0x1p31, -1.9);
    ASSERT_ELEMENTS(rf_cast(NULL, x, RF_INT64), 0, INT64_MAX, INT64_MIN, INT64_MAX, 0x1p31, -1);
    ASSERT_ELEMENTS(rf_cast(NULL, x, RF_INT32), 0, INT32_MAX, INT32_MIN, INT32_MAX, INT32_MAX, -1);
    ASSERT_ELEMENTS(rf_cast(NULL, x, RF_INT16), 0, 32767, -32768, 32767, 32767, -1);
    ASSERT_ELEMENTS(rf_cast(NULL, x, RF_INT8), 0, 127, -128, 127, 127, -1);
    ASSERT_ELEMENTS(rf_cast(NULL, x, RF_UINT8), 0, 255, 0, 255, 255, 0);
}
END_TEST

/* ---- Broadcasting ---- */

static size_t index_in(rf_shape part, rf_shape whole, size_t index)
{
    size_t result = 0, stride = 1;
    for (int i = 1; i <= part.rank; i++) {
        size_t dim = (size_t)part.dims[part.rank - i], span = (size_t)whole.dims[whole.rank - i];
        result += index % span % dim * stride;
        index /= span;
        stride *= dim;
    }
    return result;
}

static void assert_selected(const rf_tensor *in, const rf_tensor *got)
{
    for (size_t i = 0, count = rf_tensor_count(got); i < count; i++) {
        bool first = test_get(&in[0], index_in(in[0].shape, got->shape, i)) != 0;
        const rf_tensor *source = &in[first ? 1 : 2];
        test_assert_element("select", got, i,
                            test_get(source, index_in(source->shape, got->shape, i)), 0);
    }
}

START_TEST(random_shapes_broadcast)
{
    uint64_t random = (uint64_t)_i;
    for (int trial = 0; trial < 100; trial++) {
        rf_shape whole = { .rank = test_random_below(&random, RF_MAX_RANK + 1) }, seen = RF_SCALAR;
        for (int i = 0; i < whole.rank; i++)
            whole.dims[i] = whole.rank > 4 ? 2 : test_random_below(&random, 8);

        rf_tensor in[3];
        rf_value values[3];
        for (int k = 0; k < 3; k++) {
            rf_shape part = { .rank = k ? test_random_below(&random, whole.rank + 1) : whole.rank };
            for (int i = 1; i <= part.rank; i++) {
                int64_t dim = test_random(&random) < 0 ? 1 : whole.dims[whole.rank - i];
                part.dims[part.rank - i] = dim;
                if (k == 0 || dim != 1)
                    seen.dims[whole.rank - i] = dim;
            }
            in[k] = test_draw(k ? test_dtypes[_i] : RF_BOOL, part, &random);
            values[k] = rf_constant(NULL, in[k]);
        }
        seen.rank = whole.rank;
        rf_tensor got = test_folded(rf_select(NULL, values[0], values[1], values[2]));
        ck_assert(rf_shape_equal(got.shape, seen));
        assert_selected(in, &got);
    }
}
END_TEST

/* Rows are longer than the buffer of repeated elements, and blocks end in mid-row. */
START_TEST(large_tensors_broadcast_on_threads)
{
    uint64_t random = 4;
    rf_shape others[] = { RF_SCALAR, RF_SHAPE(4999), RF_SHAPE(3, 1, 1), RF_SHAPE(5, 4999) };
    for (int i = 0; i < LENGTH(others); i++) {
        rf_tensor in[3] = { test_draw(RF_BOOL, RF_SHAPE(3, 1, 4999), &random) };
        in[1] = test_draw(test_dtypes[_i], RF_SHAPE(5, 1), &random);
        in[2] = test_draw(test_dtypes[_i], others[i], &random);
        rf_tensor got = test_zeros(test_dtypes[_i], RF_SHAPE(3, 5, 4999));
        rf_loop_broadcast(rf_loop_select, in, 3, &got, 3);
        assert_selected(in, &got);
    }
}
END_TEST

static rf_value add_unknowns(rf_shape a, rf_shape b)
{
    rf_value x = unknown(RF_FLOAT32, a);
    return rf_add(NULL, x, unknown(RF_FLOAT32, b));
}

START_TEST(unknown_dimensions_broadcast)
{
    ASSERT_SHAPE(add_unknowns(RF_SHAPE(-1, 1, -1, 5, 0), RF_SHAPE(1, -1, 3, -1, -1)),
                 "[?,?,3,5,0]");
    ASSERT_SHAPE(add_unknowns(RF_SHAPE(-1), RF_SHAPE(2, -1)), "[2,?]");
    ASSERT_SHAPE(add_unknowns(RF_SHAPE(2), RF_ANY_SHAPE), "[...]");
    ASSERT_REFUSED(add_unknowns(RF_SHAPE(-1, 2), RF_SHAPE(3)), RF_ERR_SHAPE, "[?,2] and [3]");
    ASSERT_REFUSED(add_unknowns(RF_SHAPE(0), RF_SHAPE(3)), RF_ERR_SHAPE, "[0] and [3]");
}
END_TEST

START_TEST(add_n_needs_one_shape)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, 1, 0x1p24), y = TEST_VECTOR(RF_FLOAT32, 2, 1);
    ASSERT_ELEMENTS(rf_add_n(NULL, RF_LIST(x, y, y)), 5, 0x1p24); /* in order: each 1 is lost */
    ASSERT_SHAPE(rf_add_n(NULL, RF_LIST(unknown(RF_FLOAT32, RF_ANY_SHAPE), x)), "[2]");
    ASSERT_REFUSED(rf_add_n(NULL, RF_LIST(x, TEST_VECTOR(RF_FLOAT32, 1))), RF_ERR_SHAPE,
                   "[1], expected [2]");
}
END_TEST

START_TEST(nodes_have_tensorflows_names)
{
    rf_value x = unknown(RF_FLOAT32, RF_SCALAR);
    ck_assert_str_eq(rf_value_name(rf_add(NULL, x, x)), "add:0");
    ck_assert_str_eq(rf_value_name(rf_shift(NULL, x, 1)), "add_1:0");
    ck_assert_str_eq(rf_value_name(rf_multiply(NULL, x, x)), "mul:0");
    ck_assert_str_eq(rf_value_name(rf_square(NULL, x)), "Square:0");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, unary_ops_match_their_formulas, 0, LENGTH(unaries));
    tcase_add_loop_test(cases, binary_ops_match_their_formulas, 0, LENGTH(binaries));
    tcase_add_test(cases, mixing_dtypes_names_both);
    tcase_add_test(cases, builders_refuse_invalid_values);
    tcase_add_loop_test(cases, integers_wrap_at_their_limits, 0, 4);
    tcase_add_test(cases, impossible_integer_results_are_errors);
    tcase_add_loop_test(cases, special_floats_keep_their_meaning, 0, 2);
    tcase_add_loop_test(cases, tanh_and_sigmoid_are_good_to_three_roundings, 0, 2);
    tcase_add_loop_test(cases, complex_numbers_are_made_of_parts, 0, 2);
    tcase_add_loop_test(cases, casts_keep_what_fits, 0, TEST_DTYPES * TEST_DTYPES);
    tcase_add_loop_test(cases, floats_saturate_as_integers, 0, 4);
    tcase_add_loop_test(cases, random_shapes_broadcast, 0, TEST_DTYPES);
    tcase_add_loop_test(cases, large_tensors_broadcast_on_threads, 0, 5);
    tcase_add_test(cases, unknown_dimensions_broadcast);
    tcase_add_test(cases, add_n_needs_one_shape);
    tcase_add_test(cases, nodes_have_tensorflows_names);
}
