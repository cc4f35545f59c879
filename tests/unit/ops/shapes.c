/* Ops that measure, reshape, fill and count. */

#include "support/gradient_check.h"

static rf_value reshape(rf_graph *g, const rf_value *x, const void *shape)
{
    return rf_reshape(g, x[0], *(const rf_shape *)shape);
}

static rf_value expand_dims(rf_graph *g, const rf_value *x, const void *axis)
{
    return rf_expand_dims(g, x[0], *(const int *)axis);
}

static rf_value squeeze(rf_graph *g, const rf_value *x, const void *axes)
{
    return rf_squeeze(g, x[0], *(const rf_ints *)axes);
}

START_TEST(views_keep_the_bytes_and_have_gradients)
{
    const struct {
        test_function *function;
        const void *argument;
        rf_shape from, to;
    } cases[] = {
        { reshape, &RF_SHAPE(4, -1), RF_SHAPE(2, 3, 2), RF_SHAPE(4, 3) },
        { reshape, &RF_SCALAR, RF_SHAPE(1, 1), RF_SCALAR },
        { reshape, &RF_SHAPE(-1), RF_SCALAR, RF_SHAPE(1) },
        { reshape, &RF_SHAPE(-1, 6), RF_SHAPE(0, 2, 3), RF_SHAPE(0, 6) },
        { reshape, &RF_SHAPE(0, -1), RF_SHAPE(0, 2, 3), RF_SHAPE(0, 6) },
        { expand_dims, &(int){ 1 }, RF_SHAPE(2, 3), RF_SHAPE(2, 1, 3) },
        { expand_dims, &(int){ -1 }, RF_SHAPE(0, 3), RF_SHAPE(0, 3, 1) },
        { expand_dims, &(int){ 0 }, RF_SCALAR, RF_SHAPE(1) },
        { squeeze, &RF_ALL_AXES, RF_SHAPE(1, 3, 1), RF_SHAPE(3) },
        { squeeze, &RF_INTS(-1), RF_SHAPE(1, 3, 1), RF_SHAPE(1, 3) },
    };
    uint64_t random = 1;
    for (int i = 0; i < LENGTH(cases); i++) {
        rf_tensor x = test_draw(test_dtypes[i % TEST_DTYPES], cases[i].from, &random);
        rf_tensor y = test_result(cases[i].function, cases[i].argument, &x, 1);
        x.shape = cases[i].to;
        ck_assert_msg(test_same_bits(&x, &y), "case %d", i);
        test_check_gradients("a view", cases[i].function, cases[i].argument,
                             TEST_INPUTS({ .shape = cases[i].from }));
    }
}
END_TEST

START_TEST(views_that_do_not_fit_are_refused)
{
    uint64_t random = 1;
    rf_tensor x = test_draw(RF_INT8, RF_SHAPE(2, 3), &random);
    test_refuses(RF_ERR_SHAPE, "[2,3], which has 6 elements, to [7]", reshape, &RF_SHAPE(7), &x, 1);
    test_refuses(RF_ERR_SHAPE, "to [?,4]", reshape, &RF_SHAPE(-1, 4), &x, 1);
    test_refuses(RF_ERR_SHAPE, "to [0,?]", reshape, &RF_SHAPE(0, -1), &x, 1);
    test_refuses(RF_ERR_SHAPE, "more than one", reshape, &RF_SHAPE(-1, -1), &x, 1);
    test_refuses(RF_ERR_SHAPE, "negative", reshape, &RF_SHAPE(-2, -3), &x, 1);
    test_refuses(RF_ERR_SHAPE, "known rank", reshape, &RF_ANY_SHAPE, &x, 1);
    test_refuses(RF_ERR_SHAPE, "axis 3 is outside [-3, 3)", expand_dims, &(int){ 3 }, &x, 1);
    test_refuses(RF_ERR_SHAPE, "cannot squeeze axis 1 of [2,3]", squeeze, &RF_INTS(1), &x, 1);
    test_refuses(RF_ERR_ARGUMENT, "axes has 9 entries", squeeze, &(rf_ints){ .count = 9 }, &x, 1);
}
END_TEST

typedef rf_value unary_builder(rf_graph *g, rf_value x);

static rf_value apply(rf_graph *g, const rf_value *x, const void *builder)
{
    return (*(unary_builder *const *)builder)(g, x[0]);
}

static rf_tensor result_of(unary_builder *builder, rf_tensor x)
{
    return test_result(apply, &builder, &x, 1);
}

START_TEST(shape_and_size_measure_their_input)
{
    const rf_shape shapes[] = { RF_SCALAR, RF_SHAPE(5, 3), RF_SHAPE(2, 0, 7) };
    const int64_t sizes[] = { 1, 15, 0 };
    uint64_t random = 1;
    rf_tensor x = test_draw(RF_BOOL, shapes[_i], &random);
    rf_tensor shape = result_of(rf_shape_of, x), size = result_of(rf_size, x);
    rf_tensor want_shape = rf_tensor_view(RF_INT64, RF_SHAPE(x.shape.rank), x.shape.dims);
    rf_tensor want_size = rf_tensor_view(RF_INT64, RF_SCALAR, &sizes[_i]);
    ck_assert(test_same_bits(&shape, &want_shape) && test_same_bits(&size, &want_size));
}
END_TEST

static rf_value fill(rf_graph *g, const rf_value *x, const void *shape)
{
    return rf_fill(g, *(const rf_shape *)shape, x[0]);
}

static rf_value zeros(rf_graph *g, const rf_value *x, const void *shape)
{
    return rf_zeros(g, rf_value_dtype(x[0]), *(const rf_shape *)shape);
}

static rf_value ones(rf_graph *g, const rf_value *x, const void *shape)
{
    return rf_ones(g, rf_value_dtype(x[0]), *(const rf_shape *)shape);
}

static void assert_all(rf_tensor got, const rf_tensor *like, test_number value)
{
    ck_assert(got.dtype == like->dtype && rf_shape_equal(got.shape, like->shape));
    int wrong = 0;
    for (int64_t i = 0; i < rf_shape_count(got.shape); i++)
        wrong += test_get(&got, (size_t)i) != value;
    ck_assert_int_eq(wrong, 0);
}

START_TEST(fills_reach_every_element)
{
    const rf_shape shapes[] = { RF_SCALAR, RF_SHAPE(0, 2), RF_SHAPE(3, 7), RF_SHAPE(101, 103) };
    uint64_t random = 1;
    for (int i = 0; i < LENGTH(shapes); i++) {
        rf_tensor x = test_draw(test_dtypes[_i], shapes[i], &random);
        rf_tensor value = test_draw(x.dtype, RF_SCALAR, &random);
        assert_all(test_result(fill, &x.shape, &value, 1), &x, test_get(&value, 0));
        assert_all(test_result(zeros, &x.shape, &x, 1), &x, 0);
        assert_all(test_result(ones, &x.shape, &x, 1), &x, 1);
        assert_all(result_of(rf_zeros_like, x), &x, 0);
        assert_all(result_of(rf_ones_like, x), &x, 1);
    }
}
END_TEST

START_TEST(fill_has_a_gradient)
{
    test_check_gradients("fill", fill, &RF_SHAPE(2, 3), TEST_INPUTS({ .shape = RF_SCALAR }));
}
END_TEST

START_TEST(range_and_linspace_count_evenly)
{
    ASSERT_ELEMENTS(rf_range(NULL, RF_INT32, 3, 12, 4), 3, 7, 11);
    ASSERT_ELEMENTS(rf_range(NULL, RF_INT16, 3, -1, -2), 3, 1);
    ASSERT_ELEMENTS(rf_range(NULL, RF_INT8, -128, 127, 127), -128, -1, 126);
    ASSERT_SHAPE(rf_range(NULL, RF_UINT8, 5, 5, 1), "[0]");
    ASSERT_ELEMENTS(rf_range(NULL, RF_INT64, -0x1p63, 0x1.8p62, 0x1.8p62), -0x1p63, -0x1p61,
                    0x1p62);
    ASSERT_ELEMENTS(rf_range(NULL, RF_FLOAT32, 1, 0, -0.375), 1, 0.625, 0.25);
    ASSERT_ELEMENTS(rf_range(NULL, RF_FLOAT64, 0, 1, 0.5), 0, 0.5);
    ASSERT_ELEMENTS(rf_linspace(NULL, RF_FLOAT32, 2, 1, 3), 2, 1.5, 1);
    ASSERT_ELEMENTS(rf_linspace(NULL, RF_FLOAT64, 2, 1, 1), 2);

    rf_tensor points = test_folded(rf_linspace(NULL, RF_FLOAT64, 0, 1, 50));
    ck_assert(test_get(&points, 49) == 1); /* which 49 * (1.0 / 49) is not */
}
END_TEST

START_TEST(impossible_sources_are_refused)
{
    ASSERT_REFUSED(rf_range(NULL, RF_INT32, 0, 5, 0), RF_ERR_ARGUMENT, "0 to 5 in steps of 0");
    ASSERT_REFUSED(rf_range(NULL, RF_INT32, 5, 0, 1), RF_ERR_ARGUMENT, "5 to 0 in steps of 1");
    ASSERT_REFUSED(rf_range(NULL, RF_FLOAT32, 0, 0.5, -1), RF_ERR_ARGUMENT, "steps of -1");
    ASSERT_REFUSED(rf_range(NULL, RF_FLOAT64, 0, NAN, 1), RF_ERR_ARGUMENT, "nan");
    ASSERT_REFUSED(rf_range(NULL, RF_FLOAT64, 0, INFINITY, 1), RF_ERR_ARGUMENT, "inf");
    ASSERT_REFUSED(rf_range(NULL, RF_INT32, 0, 5, 0.5), RF_ERR_TYPE, "int32 cannot hold 0.5");
    ASSERT_REFUSED(rf_linspace(NULL, RF_FLOAT32, 0, 1, 0), RF_ERR_ARGUMENT, "0 points");
    ASSERT_REFUSED(rf_linspace(NULL, RF_INT32, 0, 1, 2), RF_ERR_TYPE, "int32");
    ASSERT_REFUSED(rf_zeros(NULL, RF_FLOAT32, RF_SHAPE(2, RF_UNKNOWN)), RF_ERR_SHAPE, "[1] is -1");
    ASSERT_REFUSED(rf_zeros(NULL, RF_FLOAT32, (rf_shape){ .rank = 9 }), RF_ERR_SHAPE, "9 axes");
    rf_value vector = rf_ones(NULL, RF_FLOAT32, RF_SHAPE(2));
    ASSERT_REFUSED(rf_fill(NULL, RF_SHAPE(2), vector), RF_ERR_SHAPE, "expected a scalar");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_test(cases, views_keep_the_bytes_and_have_gradients);
    tcase_add_test(cases, views_that_do_not_fit_are_refused);
    tcase_add_loop_test(cases, shape_and_size_measure_their_input, 0, 3);
    tcase_add_loop_test(cases, fills_reach_every_element, 0, TEST_DTYPES);
    tcase_add_test(cases, fill_has_a_gradient);
    tcase_add_test(cases, range_and_linspace_count_evenly);
    tcase_add_test(cases, impossible_sources_are_refused);
}
