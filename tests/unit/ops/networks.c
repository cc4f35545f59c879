/* Biases, softmax and the cross-entropy losses, against their definitions. */

#include "support/gradient_check.h"

static rf_value bias_add(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_bias_add(g, x[0], x[1]);
}

static rf_value bias_add_grad(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_apply_op(g, "BiasAddGrad", x, 1);
}

/* With a context, the logarithm. */
static rf_value softmax(rf_graph *g, const rf_value *x, const void *context)
{
    return context ? rf_log_softmax(g, x[0]) : rf_softmax(g, x[0]);
}

static const int losses = 0, backprop = 1;

static rf_value cross_entropy(rf_graph *g, const rf_value *x, const void *output)
{
    return rf_value_output(rf_softmax_cross_entropy(g, x[0], x[1]), *(const int *)output);
}

static rf_value sigmoid_cross_entropy(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_sigmoid_cross_entropy(g, x[0], x[1]);
}

/* The larger ones are shared among threads, by rows and by columns. */
static const rf_shape shapes[] = {
    { 2, { 1, 1 } }, { 2, { 0, 3 } }, { 2, { 5, 7 } }, { 2, { 67, 1201 } }, { 2, { 4099, 10 } },
};

/* Within `roundings` units of the last place of a number of size `scale`. */
static bool is_near(const rf_tensor *got, int64_t index, long double want, double roundings,
                    double scale)
{
    return fabsl(rf_tensor_at(got, index) - want) <= roundings * test_epsilon(got->dtype) * scale;
}

static void assert_sum(const rf_tensor *y, const rf_tensor *x, const rf_tensor *bias, size_t i)
{
    size_t j = i % rf_tensor_count(bias);
    test_number want = test_get(x, i) + test_get(bias, j);
    if (rf_dtype_in(y->dtype, RF_INTEGERS))
        want =
            test_wrap(y->dtype, (uint64_t)rf_tensor_int(x, i) + (uint64_t)rf_tensor_int(bias, j));
    long double one_rounding = test_epsilon(y->dtype) * cabsl(want);
    test_assert_element("bias_add", y, i, want, one_rounding);
}

START_TEST(bias_add_adds_along_the_last_axis)
{
    const rf_shape all[] = { shapes[0], shapes[1], shapes[3], RF_SHAPE(2, 3, 5), RF_SHAPE(2, 0) };
    uint64_t random = 1;
    for (int s = 0; s < LENGTH(all); s++) {
        rf_tensor x = test_draw(test_dtypes[_i], all[s], &random);
        rf_tensor bias = test_draw(x.dtype, RF_SHAPE(all[s].dims[all[s].rank - 1]), &random);
        rf_tensor y = test_result(bias_add, NULL, TEST_TENSORS(x, bias));
        ck_assert(y.dtype == x.dtype && rf_shape_equal(y.shape, x.shape));
        for (size_t i = 0; i < rf_tensor_count(&y); i++)
            assert_sum(&y, &x, &bias, i);
    }
}
END_TEST

static rf_tensor random_matrix(int which, uint64_t *random)
{
    return test_draw(which % 2 ? RF_FLOAT64 : RF_FLOAT32, shapes[which / 2], random);
}

START_TEST(bias_add_grad_sums_the_rows)
{
    uint64_t random = 1;
    rf_tensor x = random_matrix(_i, &random), sums = test_result(bias_add_grad, NULL, &x, 1);
    int64_t rows = x.shape.dims[0], columns = x.shape.dims[1];
    ck_assert(rf_shape_equal(sums.shape, RF_SHAPE(columns)));
    for (int64_t j = 0; j < columns; j++) {
        long double want = 0;
        double largest = 0;
        for (int64_t i = 0; i < rows; i++) {
            want += rf_tensor_at(&x, i * columns + j);
            largest = fmax(largest, fabs((double)want));
        }
        /* Sums run in double, so a float is rounded once and a double at every row. */
        ck_assert(is_near(&sums, j, want, x.dtype == RF_FLOAT32 ? 1 : (double)rows, largest));
    }
}
END_TEST

/* The logits are small, so this needs no shift. */
static long double log_sum_exp(const rf_tensor *logits, int64_t row)
{
    long double sum = 0;
    for (int64_t j = 0; j < logits->shape.dims[1]; j++)
        sum += expl(rf_tensor_at(logits, row * logits->shape.dims[1] + j));
    return logl(sum);
}

START_TEST(softmax_and_cross_entropy_match_their_definitions)
{
    uint64_t random = 1;
    rf_tensor x = random_matrix(_i, &random), soft = random_matrix(_i, &random);
    int64_t rows = x.shape.dims[0], classes = x.shape.dims[1];
    rf_tensor ids = test_draw(RF_INT32, RF_SHAPE(rows), &random);
    for (int64_t i = 0; i < rows; i++)
        ((int32_t *)ids.data)[i] = test_random_below(&random, (int)classes);

    rf_tensor p = test_result(softmax, NULL, &x, 1), log_p = test_result(softmax, "log", &x, 1);
    rf_tensor dense = test_result(cross_entropy, &losses, TEST_TENSORS(x, soft));
    rf_tensor d_dense = test_result(cross_entropy, &backprop, TEST_TENSORS(x, soft));
    rf_tensor sparse = test_result(cross_entropy, &losses, TEST_TENSORS(x, ids));
    rf_tensor d_sparse = test_result(cross_entropy, &backprop, TEST_TENSORS(x, ids));
    ck_assert(rf_shape_equal(dense.shape, ids.shape) && rf_shape_equal(sparse.shape, ids.shape));

    /* A few roundings, and in float64 one more for each term of a row's sum. */
    double roundings = 4 + (x.dtype == RF_FLOAT64 ? (double)classes : 0);
    int wrong = 0;
    for (int64_t i = 0; i < rows; i++) {
        long double shift = log_sum_exp(&x, i), loss = 0;
        double scale = 2 + fabs((double)shift);
        int64_t target = i * classes + ((int32_t *)ids.data)[i];
        for (int64_t at = i * classes; at < (i + 1) * classes; at++) {
            long double log_want = rf_tensor_at(&x, at) - shift, want = expl(log_want);
            loss -= rf_tensor_at(&soft, at) * log_want;
            wrong += !is_near(&p, at, want, roundings, (double)want);
            wrong += !is_near(&log_p, at, log_want, roundings, scale);
            wrong += !is_near(&d_dense, at, want - rf_tensor_at(&soft, at), roundings, 2);
            wrong += !is_near(&d_sparse, at, want - (at == target), roundings, 1);
        }
        wrong += !is_near(&dense, i, loss, roundings, 2 * scale * (double)classes);
        wrong += !is_near(&sparse, i, shift - rf_tensor_at(&x, target), roundings, scale);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

static void assert_floats(rf_tensor got, const float *want, size_t count)
{
    ck_assert_uint_eq(rf_tensor_count(&got), count);
    for (size_t i = 0; i < count; i++) {
        double value = rf_tensor_at(&got, (int64_t)i);
        ck_assert_msg(isnan(want[i]) ? isnan(value) : value == want[i], "element %zu is %g, not %g",
                      i, value, want[i]);
    }
}

START_TEST(extreme_logits_do_not_overflow_and_nan_spreads)
{
    const float logits[] = { 1e4F, -1e4F, -1e4F, -1e4F, 0, -INFINITY, NAN, 1, 1, NAN };
    rf_tensor x = rf_tensor_view(RF_FLOAT32, RF_SHAPE(5, 2), logits);
    rf_tensor ids = rf_tensor_view(RF_INT64, RF_SHAPE(5), (int64_t[]){ 1, 0, 0, 1, 0 });
    assert_floats(test_result(softmax, NULL, &x, 1),
                  (float[]){ 1, 0, 0.5F, 0.5F, 1, 0, NAN, NAN, NAN, NAN }, 10);
    assert_floats(test_result(cross_entropy, &losses, TEST_TENSORS(x, ids)),
                  (float[]){ 2e4F, (float)M_LN2, 0, NAN, NAN }, 5);

    x = rf_tensor_view(RF_FLOAT32, RF_SHAPE(4), (float[]){ 1e4F, 1e4F, -1e4F, -1e4F });
    rf_tensor labels = rf_tensor_view(RF_FLOAT32, RF_SHAPE(4), (float[]){ 0, 1, 0, 1 });
    assert_floats(test_result(sigmoid_cross_entropy, NULL, TEST_TENSORS(x, labels)),
                  (float[]){ 1e4F, 0, 0, 1e4F }, 4);
}
END_TEST

START_TEST(sigmoid_cross_entropy_matches_its_definition)
{
    uint64_t random = 1;
    rf_tensor x = random_matrix(_i, &random), labels = random_matrix(_i, &random);
    rf_tensor loss = test_result(sigmoid_cross_entropy, NULL, TEST_TENSORS(x, labels));
    ck_assert(rf_shape_equal(loss.shape, x.shape));
    for (int64_t i = 0; i < rf_shape_count(x.shape); i++) {
        long double p = 1 / (1 + expl(-rf_tensor_at(&x, i))), z = rf_tensor_at(&labels, i);
        /* Five operations, on numbers up to 6. */
        ck_assert(is_near(&loss, i, -z * logl(p) - (1 - z) * logl(1 - p), 5, 6));
    }
}
END_TEST

/* Rows of labels must sum to 1, however the check moves them. */
static rf_value soft_cross_entropy(rf_graph *g, const rf_value *x, const void *output)
{
    return cross_entropy(g, (rf_value[]){ x[0], rf_softmax(g, x[1]) }, output);
}

static rf_value hard_cross_entropy(rf_graph *g, const rf_value *x, const void *ids)
{
    return rf_softmax_cross_entropy(g, x[0], rf_constant(g, *(const rf_tensor *)ids));
}

static rf_value both_outputs(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    rf_value loss = soft_cross_entropy(g, x, &losses);
    return rf_add(g, rf_expand_dims(g, loss, 1), rf_value_output(loss, backprop));
}

START_TEST(gradients_match_finite_differences)
{
    int64_t rows = _i ? 3 : 0;
    test_input matrix = { RF_SHAPE(rows, 4), -3, 3, NULL },
               cube = { .shape = RF_SHAPE(rows, 2, 4) };
    test_input vector = { .shape = RF_SHAPE(4) };
    rf_tensor ids = rf_tensor_view(RF_INT64, RF_SHAPE(rows), (int64_t[]){ 3, 0, 3 });
    test_check_gradients("bias_add", bias_add, NULL, TEST_INPUTS(cube, vector));
    test_check_gradients("bias_add_grad", bias_add_grad, NULL, TEST_INPUTS(cube));
    test_check_gradients("softmax", softmax, NULL, TEST_INPUTS(cube));
    test_check_gradients("softmax of a vector", softmax, NULL, TEST_INPUTS(vector));
    test_check_gradients("log_softmax", softmax, "log", TEST_INPUTS(cube));
    test_check_gradients("class ids", hard_cross_entropy, &ids, TEST_INPUTS(matrix));
    test_check_gradients("losses", soft_cross_entropy, &losses, TEST_INPUTS(matrix, matrix));
    test_check_gradients("backprop", soft_cross_entropy, &backprop, TEST_INPUTS(matrix, matrix));
    test_check_gradients("both outputs", both_outputs, NULL, TEST_INPUTS(matrix, matrix));
    test_check_gradients("sigmoid", sigmoid_cross_entropy, NULL, TEST_INPUTS(matrix, matrix));

    vector.values = (double[]){ 0, -0.0, 0, 0 };
    test_check_gradients("sigmoid at 0", sigmoid_cross_entropy, NULL,
                         TEST_INPUTS(vector, { RF_SHAPE(4), 0, 1, NULL }));
}
END_TEST

START_TEST(what_does_not_fit_is_refused)
{
    uint64_t random = 1;
    rf_tensor x = test_draw(RF_FLOAT32, RF_SHAPE(2, 3), &random);
    rf_tensor row = rf_tensor_view(RF_FLOAT32, RF_SHAPE(1, 3), x.data);
    rf_tensor pair = rf_tensor_view(RF_FLOAT32, RF_SHAPE(2), x.data);
    rf_tensor scalar = rf_tensor_view(RF_FLOAT32, RF_SCALAR, x.data);
    rf_tensor high = rf_tensor_view(RF_INT32, RF_SHAPE(2), (int32_t[]){ 0, 3 });
    rf_tensor low = rf_tensor_view(RF_INT64, RF_SHAPE(2), (int64_t[]){ -1, 0 });
    rf_tensor bytes = rf_tensor_view(RF_UINT8, RF_SHAPE(2), (uint8_t[]){ 0, 0 });

    test_refuses(RF_ERR_SHAPE, "[2], but a value of [2,3] needs [3]", bias_add, NULL,
                 TEST_TENSORS(x, pair));
    test_refuses(RF_ERR_SHAPE, "at least 2 axes", bias_add, NULL, TEST_TENSORS(pair, pair));
    test_refuses(RF_ERR_SHAPE, "scalar", softmax, NULL, &scalar, 1);
    test_refuses(RF_ERR_ARGUMENT, "label 3 is outside [0, 3), at position 1", cross_entropy,
                 &losses, TEST_TENSORS(x, high));
    test_refuses(RF_ERR_ARGUMENT, "label -1 is outside", cross_entropy, &losses,
                 TEST_TENSORS(x, low));
    test_refuses(RF_ERR_TYPE, "uint8", cross_entropy, &losses, TEST_TENSORS(x, bytes));
    test_refuses(RF_ERR_SHAPE, "[2], but logits of [1,3] need [1]", cross_entropy, &losses,
                 TEST_TENSORS(row, high));
    test_refuses(RF_ERR_SHAPE, "[1,3], but logits of [2,3]", cross_entropy, &losses,
                 TEST_TENSORS(x, row));
    test_refuses(RF_ERR_SHAPE, "[batch,classes]", cross_entropy, &losses, TEST_TENSORS(pair, pair));
    test_refuses(RF_ERR_SHAPE, "[1,3]", sigmoid_cross_entropy, NULL, TEST_TENSORS(x, row));
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, bias_add_adds_along_the_last_axis, 0, TEST_DTYPES - 1);
    tcase_add_loop_test(cases, bias_add_grad_sums_the_rows, 0, 2 * LENGTH(shapes));
    tcase_add_loop_test(cases, softmax_and_cross_entropy_match_their_definitions, 0,
                        2 * LENGTH(shapes));
    tcase_add_test(cases, extreme_logits_do_not_overflow_and_nan_spreads);
    tcase_add_loop_test(cases, sigmoid_cross_entropy_matches_its_definition, 0, 6);
    tcase_add_loop_test(cases, gradients_match_finite_differences, 0, 2);
    tcase_add_test(cases, what_does_not_fit_is_refused);
}
