/* Reductions in every dtype and over every set of axes, against one plain pass in long double. */
#include "kernels/cpu/reduce/reduce.h"
#include "ops/math/reduce.h"
#include "support/numbers.h"

typedef rf_value reducer(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
__extension__ typedef __int128 wide;

static const struct {
    reducer *build;
    rf_reduction reduction;
    rf_dtypes dtypes;
} reducers[] = {
    { rf_reduce_sum, RF_REDUCE_SUM, RF_NUMBERS },
    { rf_reduce_mean, RF_REDUCE_MEAN, RF_NUMBERS },
    { rf_reduce_prod, RF_REDUCE_PROD, RF_NUMBERS },
    { rf_reduce_max, RF_REDUCE_MAX, RF_REALS },
    { rf_reduce_min, RF_REDUCE_MIN, RF_REALS },
    { rf_reduce_all, RF_REDUCE_MIN, RF_ONLY(RF_BOOL) },
    { rf_reduce_any, RF_REDUCE_MAX, RF_ONLY(RF_BOOL) },
};

static rf_value unknown(rf_shape shape)
{
    return rf_placeholder(NULL, NULL, RF_FLOAT32, shape);
}

static size_t output_of(rf_shape shape, unsigned axes, size_t index)
{
    size_t output = 0, stride = 1;
    for (int i = shape.rank - 1; i >= 0; index /= (size_t)shape.dims[i--]) {
        if (axes >> i & 1)
            continue;
        output += index % (size_t)shape.dims[i] * stride;
        stride *= (size_t)shape.dims[i];
    }
    return output;
}

typedef struct {
    test_number value;
    long double magnitude; /* of the terms together */
    size_t terms;
} tally;

static test_number fold(rf_reduction reduction, bool integers, test_number a, test_number b)
{
    if (reduction == RF_REDUCE_MAX || reduction == RF_REDUCE_MIN)
        return (creall(a) > creall(b)) == (reduction == RF_REDUCE_MAX) ? a : b;
    if (!integers)
        return reduction == RF_REDUCE_PROD ? a * b : a + b;
    wide exact = reduction == RF_REDUCE_PROD ? (wide)a * (wide)b : (wide)a + (wide)b;
    return test_wrap(RF_INT64, (uint64_t)exact);
}

static void assert_reduced(rf_reduction reduction, const rf_tensor *x, unsigned axes,
                           const rf_tensor *got)
{
    bool integers = !rf_dtype_in(x->dtype, RF_INEXACT);
    size_t outputs = rf_tensor_count(got);
    tally *tallies = calloc(outputs, sizeof *tallies);
    for (size_t i = 0, count = rf_tensor_count(x); i < count; i++) {
        tally *t = &tallies[output_of(x->shape, axes, i)];
        test_number term = test_get(x, i);
        t->value = t->terms++ ? fold(reduction, integers, t->value, term) : term;
        t->magnitude += cabsl(term);
    }
    for (size_t i = 0; i < outputs; i++) {
        tally t = tallies[i];
        test_number want = t.value / (reduction == RF_REDUCE_MEAN ? (long double)t.terms : 1);
        if (integers)
            want =
                test_wrap(x->dtype, (uint64_t)((wide)t.value /
                                               (reduction == RF_REDUCE_MEAN ? (wide)t.terms : 1)));
        /* The worst case of combining in double, and then one rounding to the dtype. */
        long double scale = reduction == RF_REDUCE_PROD ? 2 * cabsl(want) : t.magnitude;
        long double tolerance =
            (long double)t.terms * 0x1p-52L * scale + test_epsilon(x->dtype) * cabsl(want);
        test_assert_element("reduction", got, i, want, integers ? 0 : tolerance);
    }
    free(tallies);
}

START_TEST(reductions_match_a_plain_pass)
{
    uint64_t random = 1;
    rf_shape shape = RF_SHAPE(3, 2, 1, 2, 5);
    for (int k = 0; k < TEST_DTYPES; k++) {
        rf_tensor x = test_draw(test_dtypes[k], shape, &random);
        rf_value value = rf_constant(NULL, x);
        if (!rf_dtype_in(x.dtype, reducers[_i].dtypes)) {
            ASSERT_REFUSED(reducers[_i].build(NULL, value, RF_ALL_AXES, false), RF_ERR_TYPE,
                           rf_dtype_name(x.dtype));
            continue;
        }
        for (unsigned axes = 0; axes < 1U << shape.rank; axes++) {
            rf_ints list = { 0 };
            for (int i = shape.rank - 1; i >= 0; i--)
                if (axes >> i & 1)
                    list.at[list.count++] = i % 2 ? i - shape.rank : i;
            rf_tensor got = test_folded(reducers[_i].build(NULL, value, list, false));
            ck_assert(got.dtype == x.dtype && got.shape.rank == shape.rank - list.count);
            assert_reduced(reducers[_i].reduction, &x, axes, &got);
        }
    }
}
END_TEST

/* The long axes span several strips and blocks, with a remainder. */
START_TEST(long_axes_give_the_same_bits_on_any_threads)
{
    uint64_t random = 2;
    unsigned axes = (unsigned)_i % 8;
    rf_tensor x = test_draw(test_dtypes[_i / 8], RF_SHAPE(7, 11, 1301), &random);
    rf_shape kept = x.shape;
    for (int i = 0; i < kept.rank; i++)
        kept.dims[i] = axes >> i & 1 ? 1 : kept.dims[i];
    rf_tensor alone = test_zeros(x.dtype, kept), shared = test_zeros(x.dtype, kept);
    rf_reduce(RF_REDUCE_SUM, &x, axes, alone.data, 1);
    rf_reduce(RF_REDUCE_SUM, &x, axes, shared.data, 3);
    ck_assert(memcmp(alone.data, shared.data, rf_tensor_bytes(&alone)) == 0);
    assert_reduced(RF_REDUCE_SUM, &x, axes, &shared);
}
END_TEST

START_TEST(float32_sums_keep_small_terms)
{
    ASSERT_ELEMENTS(rf_sum(NULL, TEST_VECTOR(RF_FLOAT32, 0x1p30, 1, 1, 1, -0x1p30)), 3);
    ASSERT_ELEMENTS(rf_mean(NULL, TEST_VECTOR(RF_FLOAT32, 0x1p127, 0x1p127)), 0x1p127);
}
END_TEST

static rf_value over_nothing(reducer *build, rf_dtype dtype)
{
    return build(NULL, rf_constant(NULL, test_zeros(dtype, RF_SHAPE(2, 0))), RF_INTS(1), false);
}

START_TEST(empty_axes_give_the_identity)
{
    ASSERT_ELEMENTS(over_nothing(rf_reduce_sum, RF_COMPLEX64), 0, 0);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_prod, RF_INT8), 1, 1);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_mean, RF_FLOAT32), NAN, NAN);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_mean, RF_INT32), 0, 0);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_mean, RF_COMPLEX64), 0, 0);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_max, RF_FLOAT64), -INFINITY, -INFINITY);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_max, RF_INT16), INT16_MIN, INT16_MIN);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_min, RF_INT64), INT64_MAX, INT64_MAX);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_all, RF_BOOL), 1, 1);
    ASSERT_ELEMENTS(over_nothing(rf_reduce_any, RF_BOOL), 0, 0);

    rf_value x = rf_constant(NULL, test_zeros(RF_FLOAT32, RF_SHAPE(2, 0, 1)));
    ck_assert_int_eq(test_folded(rf_reduce_sum(NULL, x, RF_INTS(0), false)).shape.dims[0], 0);
    ck_assert_int_eq(test_folded(rf_reduce_sum(NULL, x, RF_INTS(2), false)).shape.dims[1], 0);
    ASSERT_ELEMENTS(rf_mean(NULL, rf_scalar(NULL, RF_INT32, 7)), 7);
}
END_TEST

START_TEST(nans_win_values_and_lose_positions)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, NAN, 1, NAN, 3, 3, 1);
    ASSERT_ELEMENTS(rf_reduce_max(NULL, x, RF_ALL_AXES, false), NAN);
    ASSERT_ELEMENTS(rf_reduce_min(NULL, x, RF_ALL_AXES, false), NAN);
    ASSERT_ELEMENTS(rf_argmax(NULL, x, 0), 3);
    ASSERT_ELEMENTS(rf_argmin(NULL, x, 0), 1);
    ASSERT_ELEMENTS(rf_argmin(NULL, TEST_VECTOR(RF_FLOAT64, NAN, NAN), 0), 0);
}
END_TEST

START_TEST(positions_are_of_the_first_extreme)
{
    uint64_t random = 3;
    int axis = _i % 3;
    long double sign = _i < 3 ? 1 : -1;
    for (int k = 0; k < TEST_DTYPES; k++) {
        if (!rf_dtype_in(test_dtypes[k], RF_REALS))
            continue;
        rf_tensor x = test_draw(test_dtypes[k], RF_SHAPE(3, 301, 4), &random); /* bytes must tie */
        rf_tensor got =
            test_folded((sign > 0 ? rf_argmax : rf_argmin)(NULL, rf_constant(NULL, x), axis - 3));
        ck_assert(got.dtype == RF_INT64 && got.shape.rank == 2);

        size_t stride = (const size_t[]){ 1204, 4, 1 }[axis];
        for (size_t i = 0; i < rf_tensor_count(&x); i++) {
            size_t own = i / stride % (size_t)x.shape.dims[axis];
            size_t best = (size_t)test_get(&got, output_of(x.shape, 1U << axis, i));
            long double lead =
                sign * creall(test_get(&x, i + (best - own) * stride) - test_get(&x, i));
            if (lead < 0 || (lead == 0 && own < best))
                ck_abort_msg("%s: position %zu beats %zu", rf_dtype_name(x.dtype), own, best);
        }
    }
}
END_TEST

START_TEST(shapes_are_inferred)
{
    rf_value x = unknown(RF_SHAPE(-1, 3, -1)), any = unknown(RF_ANY_SHAPE);
    ASSERT_SHAPE(rf_reduce_sum(NULL, x, RF_INTS(-1), false), "[?,3]");
    ASSERT_SHAPE(rf_reduce_max(NULL, x, RF_INTS(0, 1), true), "[1,1,?]");
    ASSERT_SHAPE(rf_reduce_mean(NULL, x, RF_ALL_AXES, true), "[1,1,1]");
    ASSERT_SHAPE(rf_argmax(NULL, x, 0), "[3,?]");
    ASSERT_SHAPE(rf_reduce_sum(NULL, any, RF_INTS(1), false), "[...]");
    ASSERT_SHAPE(rf_sum(NULL, any), "[]");
}
END_TEST

START_TEST(bad_axes_are_refused)
{
    rf_value x = unknown(RF_SHAPE(2, 0));
    ASSERT_REFUSED(rf_reduce_sum(NULL, x, RF_INTS(2), false), RF_ERR_SHAPE, "axis 2 is outside");
    ASSERT_REFUSED(rf_reduce_sum(NULL, x, RF_INTS(1, -1), false), RF_ERR_SHAPE,
                   "1 is listed twice");
    ASSERT_REFUSED(rf_reduce_sum(NULL, x, (rf_ints){ .count = 9 }, false), RF_ERR_ARGUMENT, "9");
    ASSERT_REFUSED(rf_argmax(NULL, x, -3), RF_ERR_SHAPE, "axis -3 is outside");
    ASSERT_REFUSED(rf_argmin(NULL, x, 1), RF_ERR_SHAPE, "axis 1 of [2,0] is empty");
    ASSERT_REFUSED(rf_sum(NULL, RF_NONE), RF_ERR_ARGUMENT, "RF_NONE");
}
END_TEST

START_TEST(broadcasting_is_undone)
{
    rf_value dy = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 1, 2, 3, 4, 5, 6), RF_SHAPE(1, 2, 3));
    rf_value columns = rf_sum_to_shape_of(NULL, dy, unknown(RF_SHAPE(3)));
    rf_value rows = rf_sum_to_shape_of(NULL, dy, unknown(RF_SHAPE(2, 1)));
    ASSERT_ELEMENTS(columns, 5, 7, 9);
    ASSERT_SHAPE(columns, "[3]");
    ASSERT_ELEMENTS(rows, 6, 15);
    ASSERT_SHAPE(rows, "[2,1]");
    ck_assert_int_eq(rf_sum_to_shape_of(NULL, dy, unknown(RF_SHAPE(-1, 2, 3))).node, dy.node);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, reductions_match_a_plain_pass, 0, LENGTH(reducers));
    tcase_add_loop_test(cases, long_axes_give_the_same_bits_on_any_threads, 0, 3 * 8);
    tcase_add_test(cases, float32_sums_keep_small_terms);
    tcase_add_test(cases, empty_axes_give_the_identity);
    tcase_add_test(cases, nans_win_values_and_lose_positions);
    tcase_add_loop_test(cases, positions_are_of_the_first_extreme, 0, 6);
    tcase_add_test(cases, shapes_are_inferred);
    tcase_add_test(cases, bad_axes_are_refused);
    tcase_add_test(cases, broadcasting_is_undone);
}
