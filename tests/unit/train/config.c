/* Reading, overriding, checking and resolving configs. */
#include "base/file.h"
#include "support/files.h"
#include "train/config/inputs_keys.h"
#include "train/job/load_config.h"

#define JOB                                            \
    "data: {train: {x: x.idx, y: /data/y.idx}}\n"      \
    "model:\n"                                         \
    "  - flatten\n"                                    \
    "  - {layer: dense, units: 4}\n"                   \
    "  - {layer: dense, name: dense_1, units: 5}\n"    \
    "  - {layer: dense, units: 6}\n"                   \
    "loss: {type: softmax_cross_entropy, target: y}\n" \
    "optimizer: adam\n"

static rf_config config;

static void release(void)
{
    rf_config_release(&config);
}

/* Overrides `key` unless it is NULL. */
static rf_status load(const char *text, const char *key, const char *value)
{
    release();
    ASSERT_OK(rf_folder_create("configs"));
    test_write_file("configs/job.yaml", text, strlen(text));
    return rf_config_load("configs/job.yaml", &(rf_override){ "--set", key, value }, key != NULL,
                          &config);
}

static const char *text_at(const char *path)
{
    static rf_short_text excerpt;
    excerpt = rf_setting_excerpt(rf_setting_find(config.root, path));
    return excerpt.text;
}

START_TEST(defaults_names_and_inputs_are_filled_in)
{
    ASSERT_OK(load(JOB, NULL, NULL));
    ck_assert(config.workers == 1 && config.servers == 0 && config.shuffle && !config.async);
    ck_assert(config.epochs == 1 && config.steps == INT64_MAX && config.batch_size == 32);
    ck_assert_str_eq(text_at("model.flatten.input"), "[x]");
    ck_assert_str_eq(text_at("model.dense_2.input"), "[dense_1]");
    ck_assert_str_eq(text_at("model.dense_2.units"), "6");
    ck_assert_str_eq(text_at("optimizer.epsilon"), "1.0e-08");
    ck_assert_uint_eq(config.inputs.count, 2);
    ck_assert_ptr_nonnull(
        strstr(config.inputs.at[0].patterns[RF_TRAINING].at[0], "/configs/x.idx"));
    ck_assert_str_eq(config.inputs.at[1].patterns[RF_TRAINING].at[0], "/data/y.idx");
}
END_TEST

static const struct {
    const char *key, *value, *resolved;
} overrides[] = {
    { "model.dense_2.units", "1_000", "1000" },
    { "train.steps", "1e6", "1000000" },
    { "optimizer.type", "RMSprop", "rmsprop" },
    { "loss.type", "MeanSquaredError", "mean_squared_error" },
    { "model.dense.activation", "ReLU", "relu" },
    { "metrics", "[Accuracy, AUC, Top_3]", "[accuracy, auc, top_3]" },
    { "checkpoint.monitor", "val_AUC", "val_auc" },
    { "cluster.ps", "Colocated", "colocated" },
    { "seed", "9223372036854775807", "9223372036854775807" },
    { "optimizer.learning_rate", "1e-3", "0.001" },
    { "optimizer.learning_rate", "0.30000000000000004", "0.30000000000000004" },
    { "train.shuffle", "No", "false" },
    { "train.batch_size", "null", "32" },
    { "train.batch_size", "!!null ''", "32" },
    { "train.init_skip", "!!python/tuple [!!str null, ! ~]", "[\"null\", \"~\"]" },
    { "train.init_skip", "[\"a\\x92 \\N \\L \\P \\uFEFF\\uFFFF\\xE9\"]",
      "[\"a\\u0092 \\u0085 \\u2028 \\u2029 \\ufeff\\uffff\xC3\xA9\"]" },
    { "metrics", "accuracy", "[accuracy]" },
    { "model.flatten", "{layer: flatten}", "{name: flatten, layer: flatten, input: [x]}" },
    { "train.init_from", "\"/a: b #\\\"\\n\"", "/a: b #\"\n" },
    { "train.init_skip", "['null', '1', 'yes']", "[\"null\", \"1\", \"yes\"]" },
};

START_TEST(overrides_resolve_to_a_config_that_reads_back_the_same)
{
    ASSERT_OK(load(JOB, overrides[_i].key, overrides[_i].value));
    ck_assert_str_eq(text_at(overrides[_i].key), overrides[_i].resolved);
    char *first = rf_strdup(config.text);
    ASSERT_OK(load(first, NULL, NULL));
    ck_assert_str_eq(text_at(overrides[_i].key), overrides[_i].resolved);
    ck_assert_str_eq(config.text, first);
    free(first);
}
END_TEST

START_TEST(windows_text_reads_the_same)
{
    ASSERT_OK(load(JOB, NULL, NULL));
    char *clean = rf_strdup(config.text), text[2 * sizeof JOB] = "\xEF\xBB\xBF", *end = text + 3;
    for (const char *c = JOB; *c; *end++ = *c++)
        if (*c == '\n')
            *end++ = '\r';
    ASSERT_OK(load(text, NULL, NULL));
    ck_assert_str_eq(config.text, clean);
    free(clean);
}
END_TEST

START_TEST(an_alias_is_a_copy_and_merged_keys_yield)
{
    ASSERT_OK(load("data: {train: a.h5}\n"
                   "model:\n"
                   "  - &hidden {layer: dense, input: x, units: 4, activation: relu}\n"
                   "  - *hidden\n"
                   "  - {units: 2, <<: *hidden}\n"
                   "loss: {type: mean_squared_error, target: y}\n"
                   "optimizer: sgd\n"
                   "---\n",
                   "model.dense.units", "9"));
    ck_assert_str_eq(text_at("model.dense.units"), "9");
    ck_assert_str_eq(text_at("model.dense_1.units"), "4");
    ck_assert_str_eq(text_at("model.dense_2.units"), "2");
    ck_assert_str_eq(text_at("model.dense_2.activation"), "relu");
}
END_TEST

START_TEST(a_map_that_is_anchored_where_it_is_merged_stays_whole)
{
    ASSERT_OK(load("data: {train: a.h5}\n"
                   "model:\n"
                   "  - <<: &hidden {layer: dense, input: x, units: 4, activation: relu}\n"
                   "    activation: tanh\n"
                   "  - *hidden\n"
                   "loss: {type: mean_squared_error, target: y}\n"
                   "optimizer: sgd\n",
                   NULL, NULL));
    ck_assert_str_eq(text_at("model.dense.activation"), "tanh");
    ck_assert_str_eq(text_at("model.dense_1.activation"), "relu");
}
END_TEST

static const struct {
    const char *text, *key, *value, *message;
} mistakes[] = {
    { "", .message = "job.yaml is empty" },
    { "- a", .message = "must be a map" },
    { "seed: 1", .message = "needs the key \"data\"" },
    { JOB "optimizer: sgd", .message = "job.yaml:9: the key \"optimizer\" is given twice" },
    { JOB "train:\n  epoch: 2",
      .message = ":10: unknown key \"epoch\" in train; the nearest known key is \"epochs\"" },
    { JOB "train:\n\tsteps: 1", .message = "indent with spaces" },
    { JOB "# caf\xE9\n", .message = ":9: not YAML text" },
    { JOB "---\nseed: 1", .message = "a second YAML document" },
    { JOB "seed: &a [*a]", .message = "*a names no earlier value" },
    { JOB "seed: !mine 1", .message = "unknown tag" },
    { JOB "seed: !!binary 1234", .message = "unknown tag" },
    { JOB "inputs: {x: {type: hash}}", .message = "inputs.x: type: hash and the key \"buckets\"" },
    { JOB "inputs: {x: {vocabulary: [a, b, a]}}", .message = "lists \"a\" twice" },
    { JOB "inputs: {x: {fill: many}}",
      .message = "inputs.x.fill must be a number, or mean, not many" },
    { JOB, "seed", "9223372036854775808", "--set: seed must be a whole number" },
    { JOB, "train.epochs", "1.5", "a whole number of at least 1, not 1.5" },
    { JOB, "train.shuffle", "maybe", "true or false" },
    { JOB, "train", "[1]", "train must be a map" },
    { JOB, "train..steps", "1", "empty part" },
    { JOB, "train.init_from", "\"a\\0b\"", "NUL" },
    { JOB, "optimizer.learning_rate", "nan", "must be a number" },
    { JOB, "optimizer.learning_rate", "0,001", "must be a number" },
    { JOB, "optimizer.beta_1", "1", "of at least 0 and below 1" },
    { JOB, "optimizer.momentum", "0.5", "unknown key \"momentum\" in optimizer" },
    { JOB, "optimizer", "{tpye: sgd}", "the nearest known key is \"type\"" },
    { JOB, "optimizer.type", "lion", "adamw or ftrl, not lion" },
    { JOB, "metrics", "[accuracy, accuracy]", "twice" },
    { JOB, "inputs.x.columns", "c0..c100000", "a range may have at most 100000 columns" },
    { JOB, "model", "[]", "from 1 to 2000 items" },
    { JOB, "model.dens.units", "1", "the nearest name is \"dense\"" },
    { JOB, "model.dense.units", "null", "model.dense needs the key \"units\"" },
    { JOB, "model.dense.name", "flatten", "two layers are named \"flatten\"" },
    { JOB, "model.dense.name", "y", "has the name of a data input" },
    { JOB, "model.dense.input", "dense_1", "neither an earlier layer nor an input" },
    { JOB, "model.dense.input", "[x, flatten]", "dense takes one input, not 2" },
    { JOB, "model.dense.share", "flatten", "an earlier layer of the same kind" },
    { JOB, "model.dense.kernel_regularizer", "l3", "must be l1, l2 or l1_l2" },
    { JOB, "loss.target", "z", "needs the key \"input\"" },
    { JOB, "data.validation.x", "x.idx", "data.validation has no file for the input \"y\"" },
    { JOB, "data.validation", "1", "above 0 and below 1" },
};

START_TEST(mistakes_are_named)
{
    ASSERT_FAILS(load(mistakes[_i].text, mistakes[_i].key, mistakes[_i].value), RF_ERR_ARGUMENT,
                 mistakes[_i].message);
}
END_TEST

START_TEST(a_layer_is_named_after_its_kind_however_that_is_spelt)
{
    ASSERT_OK(load(JOB, "model", "[Flatten, BatchNorm, {layer: Dense, units: 2}]"));
    ck_assert_str_eq(text_at("model.dense.input"), "[batch_norm]");
}
END_TEST

START_TEST(a_key_may_have_dots_of_its_own)
{
    ASSERT_OK(load(JOB "inputs: {Sepal.Length: number}", "inputs.Sepal.Length.fill", "3"));
    ck_assert_str_eq(text_at("inputs"), "{Sepal.Length: {type: number, fill: \"3\"}}");
}
END_TEST

/* The resolved config has more values than the file, and a model must be able to read it back. */
START_TEST(the_longest_vocabulary_reads_back)
{
    static char names[1 << 20] = "[";
    for (size_t i = 0, length = 1; i < RF_MAX_LIST_ITEMS; i++)
        length += (size_t)sprintf(names + length, "n%zu,", i);
    *strrchr(names, ',') = ']';
    ASSERT_OK(load(JOB, "inputs.x.vocabulary", names));
    rf_config again;
    ASSERT_OK(rf_config_parse("the stored config", config.text, NULL, 0, &again));
    ck_assert_uint_eq(again.inputs.at[0].spec.vocabulary.count, RF_MAX_LIST_ITEMS);
    rf_config_release(&again);
}
END_TEST

START_TEST(nesting_and_aliases_are_bounded)
{
    char text[4096] = "";
    memset(text, '[', sizeof text - 1);
    ASSERT_FAILS(load(text, NULL, NULL), RF_ERR_ARGUMENT, "nested more than 32 deep");

    int length = sprintf(text, "- &0 [a, a]\n");
    for (int i = 0; i < 30; i++) /* a billion values */
        length += sprintf(text + length, "- &%d [*%d, *%d]\n", i + 1, i, i);
    ASSERT_FAILS(load(text, NULL, NULL), RF_ERR_ARGUMENT, "more than 100000 values");
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_checked_fixture(cases, NULL, release);
    tcase_add_test(cases, defaults_names_and_inputs_are_filled_in);
    tcase_add_loop_test(cases, overrides_resolve_to_a_config_that_reads_back_the_same, 0,
                        LENGTH(overrides));
    tcase_add_test(cases, windows_text_reads_the_same);
    tcase_add_test(cases, an_alias_is_a_copy_and_merged_keys_yield);
    tcase_add_test(cases, a_map_that_is_anchored_where_it_is_merged_stays_whole);
    tcase_add_loop_test(cases, mistakes_are_named, 0, LENGTH(mistakes));
    tcase_add_test(cases, a_layer_is_named_after_its_kind_however_that_is_spelt);
    tcase_add_test(cases, a_key_may_have_dots_of_its_own);
    tcase_add_test(cases, the_longest_vocabulary_reads_back);
    tcase_add_test(cases, nesting_and_aliases_are_bounded);
}
