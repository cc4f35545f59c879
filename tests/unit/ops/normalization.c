/* Batch and layer normalisation, and moving averages. */
#include "graph/graph.h"
#include "rankflow/layers.h"
#include "support/gradient_check.h"

#define EPSILON 0.25 /* exact in an attribute, and large enough to matter */

enum {
    Y,
    MEAN,
    VARIANCE,
    DX,
    DSCALE,
    DOFFSET,
    RESULTS
};

/* x is { x, scale, offset, dy }. */
static rf_value train(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value results[RESULTS];
    results[Y] =
        rf_batch_norm_training(g, x[0], x[1], x[2], EPSILON, &results[MEAN], &results[VARIANCE]);
    int wanted = context ? *(const int *)context : Y;
    if (wanted >= DX)
        (void)rf_gradients(g, rf_multiply(g, results[Y], x[3]), x, 3, &results[DX]);
    return results[wanted];
}

static void expect_column(const rf_tensor in[4], size_t column, const rf_tensor want[RESULTS])
{
    size_t step = rf_tensor_count(&in[1]), end = rf_tensor_count(&in[0]);
    size_t count = end / step;
    long double rows = count, mean = 0, variance = 0, dscale = 0, doffset = 0;
    for (size_t i = column; i < end; i += step)
        mean += creall(test_get(&in[0], i)) / rows;
    for (size_t i = column; i < end; i += step) {
        long double deviation = creall(test_get(&in[0], i)) - mean;
        variance += deviation * deviation / rows;
    }
    long double spread = sqrtl(variance + EPSILON), scale = creall(test_get(&in[1], column));
    for (size_t i = column; i < end; i += step) {
        dscale += creall(test_get(&in[3], i) * (test_get(&in[0], i) - mean)) / spread;
        doffset += creall(test_get(&in[3], i));
    }
    for (size_t i = column; i < end; i += step) {
        long double standard = (creall(test_get(&in[0], i)) - mean) / spread;
        long double dy = creall(test_get(&in[3], i));
        test_set(&want[Y], i, standard * scale + test_get(&in[2], column));
        test_set(&want[DX], i, scale / spread * (dy - (doffset + standard * dscale) / rows));
    }
    test_set(&want[MEAN], column, count ? mean : NAN);
    test_set(&want[VARIANCE], column, count ? variance * rows / fmaxl(rows - 1, 1) : NAN);
    test_set(&want[DSCALE], column, dscale);
    test_set(&want[DOFFSET], column, doffset);
}

/* The last but one is cut into several runs of rows. */
static const rf_shape shapes[] = {
    { 2, { 1, 1 } },       { 2, { 5, 19 } },      { 4, { 3, 5, 2, 7 } },
    { 3, { 41, 53, 17 } }, { 4, { 0, 2, 2, 3 } },
};

START_TEST(batch_norm_matches_a_plain_loop)
{
    rf_dtype dtype = _i % 2 ? RF_FLOAT64 : RF_FLOAT32;
    rf_shape shape = shapes[_i / 2], vector = RF_SHAPE(shape.dims[shape.rank - 1]);
    uint64_t random = 1;
    rf_tensor in[4], want[RESULTS];
    for (int i = 0; i < 4; i++)
        in[i] = test_draw(dtype, i % 3 ? vector : shape, &random);
    for (int i = 0; i < RESULTS; i++)
        want[i] = test_zeros(RF_FLOAT64, i == Y || i == DX ? shape : vector);
    for (size_t column = 0; column < (size_t)vector.dims[0]; column++)
        expect_column(in, column, want);

    /* Values are below 16, and take a few roundings. Errors in a sum add up like a random walk. */
    double rows = (double)rf_shape_count(shape) / (double)vector.dims[0];
    for (int result = 0; result < RESULTS; result++) {
        rf_tensor got = test_result(train, &result, in, 4);
        ck_assert(rf_shape_equal(got.shape, want[result].shape));
        bool is_long_sum = result > DX || dtype == RF_FLOAT64;
        long double tolerance = 64 * test_epsilon(dtype) * (is_long_sum ? sqrt(rows) : 1);
        for (size_t i = 0; i < rf_tensor_count(&got); i++)
            if (!(cabsl(test_get(&got, i) - test_get(&want[result], i)) <= tolerance))
                test_assert_element("result", &got, i, test_get(&want[result], i), tolerance);
    }
}
END_TEST

START_TEST(a_large_mean_does_not_swamp_the_variance)
{
    rf_value x = TEST_VECTOR(RF_FLOAT64, 1e15 - 1, 1e15, 1e15 + 1), variance;
    rf_value one = TEST_VECTOR(RF_FLOAT64, 1);
    rf_batch_norm_training(NULL, rf_expand_dims(NULL, x, 1), one, one, 0, NULL, &variance);
    rf_tensor got = test_folded(variance);
    test_assert_element("variance", &got, 0, 1, 4 * test_epsilon(RF_FLOAT64));
}
END_TEST

/* The op as an imported graph has it. The numbers are TensorFlow 2.19's. */
START_TEST(outputs_are_tensorflows)
{
    static const double want[][2] = {
        { -0.7597653865814209, -3.7759737968444824 }, { 3.75, 13.5 }, { 13.75, 199 }, { 3, 30 },
        { 4.6666669845581055, 466.66668701171875 },
    };
    rf_value in[5];
    in[0] = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 1, 10, 2, 20, 6, 60), RF_SHAPE(3, 1, 1, 2));
    in[1] = TEST_VECTOR(RF_FLOAT32, 2, 3);
    in[2] = TEST_VECTOR(RF_FLOAT32, 1, -1);
    in[3] = TEST_VECTOR(RF_FLOAT32, 4, 8);
    in[4] = TEST_VECTOR(RF_FLOAT32, 16, 32);
    rf_value out = rf_graph_add(
        NULL, rf_op_def_find("FusedBatchNormV3"), NULL, in, 5,
        RF_ATTRS(RF_ATTR_FLOAT("epsilon", 0.5F), RF_ATTR_FLOAT("exponential_avg_factor", 0.25F)));
    for (; out.output < LENGTH(want); out.output++) {
        rf_tensor got = test_folded(out);
        for (size_t i = 0; i < 2; i++) /* a few roundings */
            test_assert_element("output", &got, i, want[out.output][i],
                                4 * test_epsilon(RF_FLOAT32) * fabs(want[out.output][i]));
    }
    ASSERT_SHAPE(out, "[]");
}
END_TEST

/* x is { x, scale and offset, mean, variance }. */
static rf_value infer(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_batch_norm(g, x[0], x[1], rf_square(g, x[1]), x[2], x[3], EPSILON);
}

static rf_value layer_norm(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_layer_norm(g, x[0], x[1], x[2], EPSILON);
}

START_TEST(normalising_by_hand)
{
    rf_value x = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 1, 3, 12, 4), RF_SHAPE(2, 2));
    rf_value scale = TEST_VECTOR(RF_FLOAT32, 2, 3), offset = TEST_VECTOR(RF_FLOAT32, 10, 20);
    rf_value mean = TEST_VECTOR(RF_FLOAT32, 4, 1), variance = TEST_VECTOR(RF_FLOAT32, 15, 3);
    ASSERT_ELEMENTS(rf_batch_norm(NULL, x, scale, offset, mean, variance, 1), 8.5, 23, 14, 24.5);
    ASSERT_ELEMENTS(rf_layer_norm(NULL, x, scale, offset, 0), 8, 23, 12, 17);
}
END_TEST

START_TEST(gradients_match_differences)
{
    const test_input x = { .shape = _i ? RF_SHAPE(2, 3, 2, 3) : RF_SHAPE(5, 3) };
    const test_input vector = { .shape = RF_SHAPE(3) }, positive = { RF_SHAPE(3), 0.5, 2, NULL };
    test_check_gradients("batch_norm_training", train, NULL, TEST_INPUTS(x, vector, vector));
    test_check_gradients("batch_norm", infer, NULL, TEST_INPUTS(x, vector, vector, positive));
    test_check_gradients("layer_norm", layer_norm, NULL, TEST_INPUTS(x, vector, vector));
}
END_TEST

START_TEST(a_moving_average_moves)
{
    rf_value average = rf_variable(NULL, "average", TEST_VECTOR(RF_FLOAT32, 8, 0));
    rf_value value = TEST_VECTOR(RF_FLOAT32, 0, 16);
    rf_value update =
        rf_assign_moving_average(NULL, average, value, 0.75, _i ? rf_size(NULL, value) : RF_NONE);
    rf_value initialize = rf_global_variables_initializer(NULL);
    rf_session *session;
    rf_tensor got;
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_run(session, NULL, 0, &initialize, 1, &got));
    for (int step = 0; step < 2; step++)
        ASSERT_OK(rf_session_run(session, NULL, 0, &update, 1, &got));
    test_assert_element("average", &got, 0, 4.5, 0);
    test_assert_element("average", &got, 1, 7, 0);
    rf_session_destroy(session);
}
END_TEST

START_TEST(misfits_are_refused)
{
    rf_tensor x = test_zeros(RF_FLOAT32, RF_SHAPE(2, 3)), v = test_zeros(RF_FLOAT32, RF_SHAPE(3));
    rf_tensor short_vector = test_zeros(RF_FLOAT32, RF_SHAPE(2));
    test_refuses(RF_ERR_SHAPE, "offset has shape [2], but x of [2,3] needs [3]", train, NULL,
                 TEST_TENSORS(x, v, short_vector));
    test_refuses(RF_ERR_SHAPE, "variance has shape [2]", infer, NULL,
                 TEST_TENSORS(x, v, v, short_vector));
    test_refuses(RF_ERR_SHAPE, "expected at least 2 axes", train, NULL, TEST_TENSORS(v, v, v));
    test_refuses(RF_ERR_TYPE, "x is float64, but scale is float32", layer_norm, NULL,
                 TEST_TENSORS(test_zeros(RF_FLOAT64, x.shape), v, v));

    rf_value input = rf_placeholder(NULL, "x", RF_FLOAT32, x.shape), vector = rf_constant(NULL, v);
    ASSERT_REFUSED(rf_layer_norm(NULL, input, vector, vector, -1), RF_ERR_ARGUMENT,
                   "epsilon is -1");
    ASSERT_REFUSED(rf_assign_moving_average(NULL, vector, vector, 1.5, RF_NONE), RF_ERR_ARGUMENT,
                   "momentum is 1.5");
    rf_value mean, gradient;
    rf_batch_norm_training(NULL, input, vector, vector, 1, &mean, NULL);
    ASSERT_FAILS(rf_gradients(NULL, mean, &input, 1, &gradient), RF_ERR_UNSUPPORTED,
                 "has no gradient");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, batch_norm_matches_a_plain_loop, 0, 2 * LENGTH(shapes));
    tcase_add_test(cases, a_large_mean_does_not_swamp_the_variance);
    tcase_add_test(cases, outputs_are_tensorflows);
    tcase_add_test(cases, normalising_by_hand);
    tcase_add_loop_test(cases, gradients_match_differences, 0, 2);
    tcase_add_loop_test(cases, a_moving_average_moves, 0, 2);
    tcase_add_test(cases, misfits_are_refused);
}
