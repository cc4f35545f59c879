/* A loaded model, from C. Its results are compared with sums over its own variables. */
#include <pthread.h>

#include "support/files.h"

static const char config[] =
    "data: {train: copy}\n"
    "inputs: {x: {fill: 0}, tags: {type: category, split: '|'}, shares: {split: '|'}, y: number}\n"
    "model:\n"
    "  - {layer: embedding, name: e, input: tags, weights: shares, combiner: sum, output_dim: 1}\n"
    "  - {layer: dense, name: fc, input: x, units: 1, use_bias: false}\n"
    "  - {layer: add, input: [e, fc]}\n"
    "loss: {type: mean_squared_error, target: y}\n"
    "optimizer: adam\n"
    "logging: {quiet: true}\n";

enum {
    X,
    TAGS,
    SHARES,
    Y,
    COLUMNS
};

/* The examples' tags are [a, bb], [] and [bb]. */
static const float x[] = { 1, NAN, 3 }, shares[] = { 1, 2, 4 }, y[] = { 0, 1, 0 };
static const int64_t text_ends[] = { 1, 3, 5 }, list_ends[] = { 2, 2, 3 };

static rf_column columns[COLUMNS];
static const rf_data data = { sizeof data, .columns = columns, .n_columns = COLUMNS };
static rf_model *model;
static float expected[3];

static void set_columns(void)
{
    columns[X] = (rf_column){ "x", .values = rf_tensor_view(RF_FLOAT32, RF_SHAPE(3), x) };
    columns[Y] = (rf_column){ "y", .values = rf_tensor_view(RF_FLOAT32, RF_SHAPE(3), y) };
    columns[TAGS] = (rf_column){ "tags",
                                 rf_tensor_view(RF_INT64, RF_SHAPE(3), text_ends),
                                 .text = "abbbb",
                                 .text_size = 5,
                                 .list_ends = list_ends,
                                 .n_lists = 3 };
    columns[SHARES] = (rf_column){ "shares", rf_tensor_view(RF_FLOAT32, RF_SHAPE(3), shares),
                                   .list_ends = list_ends, .n_lists = 3 };
}

static void train_and_load(void)
{
    set_columns();
    ASSERT_OK(rf_data_write(&data, "copy"));
    test_write_file("job.yaml", config, sizeof config - 1);
    rf_cluster *cluster;
    rf_trainer *trainer;
    ASSERT_OK(rf_cluster_open(NULL, &cluster));
    ASSERT_OK(rf_trainer_create(cluster, "job.yaml", "run", NULL, &trainer));
    ASSERT_OK(rf_trainer_run(trainer));
    rf_trainer_destroy(trainer);
    ASSERT_OK(rf_cluster_close(cluster));

    float kernel, table[3]; /* whose row 0 is for unknown names */
    ASSERT_OK(rf_model_load("run", NULL, &model));
    ASSERT_OK(rf_model_read(model, "fc/kernel", &kernel, sizeof kernel));
    ASSERT_OK(rf_model_read(model, "e/embeddings", table, sizeof table));
    expected[0] = kernel + table[1] + 2 * table[2];
    expected[1] = 0;
    expected[2] = 3 * kernel + 4 * table[2];
}

static bool predicts_as_expected(void)
{
    rf_prediction out;
    if (rf_model_predict(model, &data, NULL, &out) != RF_OK)
        return false;
    bool is_right = out.values.shape.rank == 2 && rf_shape_count(out.values.shape) == 3;
    for (int i = 0; i < 3; i++)
        is_right &= fabs(rf_tensor_at(&out.values, i) - (double)expected[i]) < 1e-6;
    rf_prediction_release(&out);
    return is_right;
}

START_TEST(it_predicts_and_evaluates_in_any_dtype)
{
    train_and_load();
    ck_assert(predicts_as_expected());
    columns[X].values = rf_tensor_view(RF_INT16, RF_SHAPE(3), (const int16_t[]){ 1, 0, 3 });
    ck_assert(predicts_as_expected());
    ck_assert_str_eq(rf_model_warnings(), "");

    rf_model_scores scores;
    ASSERT_OK(rf_model_evaluate(model, &data, &scores));
    ck_assert_str_eq(scores.names[0], "loss");
    const double squares = pow(expected[0], 2) + 1 + pow(expected[2], 2);
    ck_assert_double_eq_tol(scores.values[0], squares / 3, 1e-5);
    ck_assert_int_eq(rf_model_describe(model)->step, 1);
    rf_model_destroy(model);
}
END_TEST

static void check_refusal(rf_status status, const char *message)
{
    ASSERT_FAILS(rf_model_predict(model, &data, NULL, &(rf_prediction){ 0 }), status, message);
    set_columns();
    ck_assert(predicts_as_expected());
}

START_TEST(it_refuses_columns_that_do_not_fit_and_goes_on)
{
    train_and_load();
    columns[TAGS].text_size = 4;
    check_refusal(RF_ERR_ARGUMENT, "the ends of its texts");
    columns[TAGS].list_ends = (const int64_t[]){ 2, 1, 3 };
    check_refusal(RF_ERR_ARGUMENT, "the ends of its lists");
    columns[X].values.data = NULL;
    check_refusal(RF_ERR_ARGUMENT, "its values are NULL");
    columns[Y].name = "x";
    check_refusal(RF_ERR_FORMAT, "several columns are named \"x\"");
    columns[SHARES].list_ends = (const int64_t[]){ 1, 2, 3 };
    check_refusal(RF_ERR_SHAPE, "differ in length");
    columns[SHARES].list_ends = (const int64_t[]){ 3, 3, 3 }; /* which needs another graph */
    check_refusal(RF_ERR_SHAPE, "differ in length");
    rf_model_destroy(model);
}
END_TEST

static void *predict_often(void *is_right)
{
    for (int i = 0; i < 50; i++)
        *(bool *)is_right &= predicts_as_expected();
    return NULL;
}

START_TEST(threads_take_turns)
{
    train_and_load();
    bool is_right[] = { true, true };
    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, predict_often, &is_right[1]), 0);
    predict_often(&is_right[0]);
    pthread_join(other, NULL);
    ck_assert(is_right[0] && is_right[1]);
    rf_model_destroy(model);
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_test(cases, it_predicts_and_evaluates_in_any_dtype);
    tcase_add_test(cases, it_refuses_columns_that_do_not_fit_and_goes_on);
    tcase_add_test(cases, threads_take_turns);
}
