/* Metrics as graph ops, against their definitions. */
#include "rankflow/metrics.h"

#include "support/numbers.h"

static rf_value matrix(rf_value elements, int64_t rows)
{
    return rf_reshape(NULL, elements, RF_SHAPE(rows, -1));
}

START_TEST(top_k_counts_ties_in_the_labels_favour)
{
    rf_value scores = matrix(
        TEST_VECTOR(test_dtypes[_i], 1, 3, 2, /**/ 1, 3, 2, /**/ 5, 5, 5, /**/ 9, NAN, 0), 4);
    rf_value labels = TEST_VECTOR(_i ? RF_INT32 : RF_INT64, 2, 0, 2, 0);
    ASSERT_ELEMENTS(rf_in_top_k(NULL, scores, labels, 1), 0, 0, 1, 0);
    ASSERT_ELEMENTS(rf_in_top_k(NULL, scores, labels, 2), 1, 0, 1, 0);
    ASSERT_ELEMENTS(rf_in_top_k(NULL, scores, labels, 7), 1, 1, 1, 0);

    ASSERT_REFUSED(rf_in_top_k(NULL, scores, labels, 0), RF_ERR_ARGUMENT, "k is 0");
    ASSERT_REFUSED(rf_in_top_k(NULL, scores, TEST_VECTOR(RF_INT32, 0, 1), 1), RF_ERR_SHAPE,
                   "[4,3] and the labels [2]");
    rf_value beyond = rf_in_top_k(NULL, scores, TEST_VECTOR(RF_INT32, 0, 1, 3, 0), 1);
    rf_session *session = NULL;
    rf_status status = rf_session_create(NULL, NULL, &session);
    ASSERT_FAILS(status == RF_OK ? rf_session_eval(session, beyond, NULL) : status, RF_ERR_ARGUMENT,
                 "label 3 is outside [0, 3)");
    rf_session_destroy(session);
}
END_TEST

START_TEST(auc_is_the_share_of_pairs_in_the_right_order)
{
    const size_t count = 1501;
    const double ties[] = { -INFINITY, -1.5, -0.0, 0.0, 1e-40, 0.25, INFINITY };
    uint64_t random = 1;
    rf_tensor scores = test_draw(test_dtypes[_i], RF_SHAPE((int64_t)count), &random);
    rf_tensor positive = test_zeros(RF_BOOL, scores.shape);
    uint8_t *is_positive = positive.data;
    for (size_t i = 0; i < count; i++) {
        if (i % 2)
            test_set(&scores, i, ties[test_random_below(&random, LENGTH(ties))]);
        is_positive[i] = rf_tensor_at(&scores, (int64_t)i) + 3 * test_random(&random) > 1;
    }
    double wins = 0, pairs = 0;
    for (int64_t p = 0; p < (int64_t)count; p++) {
        for (int64_t n = 0; is_positive[p] && n < (int64_t)count; n++) {
            double a = rf_tensor_at(&scores, p), b = rf_tensor_at(&scores, n);
            wins += is_positive[n] ? 0 : (a > b) + 0.5 * (a == b);
            pairs += !is_positive[n];
        }
    }
    rf_value known = rf_constant(NULL, positive);
    rf_tensor got = test_folded(rf_auc(NULL, rf_constant(NULL, scores), known));
    test_assert_element("auc", &got, 0, wins / pairs, test_epsilon(RF_FLOAT64)); /* one division */
}
END_TEST

START_TEST(auc_has_no_value_without_an_order)
{
    rf_value scores = TEST_VECTOR(RF_FLOAT32, 1, 2, 3), mixed = TEST_VECTOR(RF_BOOL, 0, 1, 0);
    ASSERT_ELEMENTS(rf_auc(NULL, scores, mixed), 0.5);
    ASSERT_ELEMENTS(rf_auc(NULL, scores, TEST_VECTOR(RF_BOOL, 1, 1, 1)), NAN);
    ASSERT_ELEMENTS(rf_auc(NULL, TEST_VECTOR(RF_FLOAT32, 1, NAN, 3), mixed), NAN);
    ASSERT_REFUSED(rf_auc(NULL, scores, TEST_VECTOR(RF_BOOL, 1, 0)), RF_ERR_SHAPE, "positive");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, top_k_counts_ties_in_the_labels_favour, 0, 2);
    tcase_add_loop_test(cases, auc_is_the_share_of_pairs_in_the_right_order, 0, 2);
    tcase_add_test(cases, auc_has_no_value_without_an_order);
}
