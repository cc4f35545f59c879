/* Whatever happens to a table between two saves, the second holds just what the table does. */
#include <stdlib.h>
#include <unistd.h>

#include "support/files.h"

#define DIM 4
#define BATCH 3000
#define FIXED_ROWS 300000 /* enough to be saved by rows */

static rf_graph *g;
static rf_session *session;
static rf_saver *saver;
static rf_value table, ids, rows, train;
static int64_t saves;

static void open_on(rf_value variable)
{
    table = variable;
    ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(RF_UNKNOWN));
    rows = rf_embedding_lookup(g, table, ids);
    train = rf_optimizer_minimize(rf_optimizer_create(g, "adagrad", 0.1), rows, RF_NONE);
    ASSERT_OK(rf_session_create(g, NULL, &session));
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    ASSERT_OK(rf_saver_create(session, NULL, &saver));
}

static void open_table(bool is_keyed)
{
    ASSERT_OK(rf_graph_create(&g));
    rf_initializer start = rf_init_normal(0, 1, 3);
    open_on(is_keyed ? rf_key_table(g, "t", DIM, start,
                                    RF_OPTIONS(rf_key_table_options, .evict_after = 2))
                     : rf_embedding_table(g, "t", RF_FLOAT32, RF_SHAPE(FIXED_ROWS, DIM), start));
}

static void close_table(void)
{
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

static void train_on(int64_t first, int64_t count)
{
    int64_t batch[BATCH];
    for (int64_t i = 0; i < count; i++)
        batch[i] = first + i;
    const rf_feed feed = { ids, rf_tensor_view(RF_INT64, RF_SHAPE(count), batch) };
    ASSERT_OK(rf_session_run(session, &feed, 1, &train, 1, NULL));
}

/* Saves, and compares the checkpoint with lookups. A key table must have the keys from `first` on.
 */
static void assert_saves(int64_t first, int64_t count)
{
    char path[32];
    ASSERT_OK(rf_saver_save(saver, "step", ++saves));
    snprintf(path, sizeof path, "step-%d", (int)saves);
    rf_checkpoint *checkpoint;
    ASSERT_OK(rf_checkpoint_open(path, &checkpoint));
    size_t bytes = (size_t)count * DIM * sizeof(float);
    int64_t *keys = calloc((size_t)count + 1, sizeof *keys);
    float *stored = malloc(bytes + 1);
    ck_assert(keys && stored);
    ASSERT_OK(rf_checkpoint_read(checkpoint, "t", stored, bytes));
    if (count == FIXED_ROWS) {
        ASSERT_FAILS(rf_checkpoint_read_keys(checkpoint, "t", keys, 1), RF_ERR_TYPE,
                     "without keys");
        for (int64_t i = 0; i < count; i++)
            keys[i] = i;
    } else {
        ASSERT_OK(rf_checkpoint_read_keys(checkpoint, "t", keys, (size_t)count));
        ck_assert(!count || (keys[0] == first && keys[count - 1] == first + count - 1));
    }
    rf_tensor live;
    const rf_feed feed = { ids, rf_tensor_view(RF_INT64, RF_SHAPE(count), keys) };
    ASSERT_OK(rf_session_run(session, &feed, 1, &rows, 1, &live));
    ck_assert(!bytes || memcmp(live.data, stored, bytes) == 0);
    rf_checkpoint_destroy(checkpoint);
    free(stored);
    free(keys);
}

START_TEST(keys_go_and_come_back)
{
    open_table(true);
    assert_saves(0, 0);
    train_on(-50, BATCH);
    assert_saves(-50, BATCH);
    train_on(-50, 100);
    train_on(0, 100);
    train_on(100, 100); /* which had gone */
    assert_saves(0, 200);
    close_table();
}
END_TEST

START_TEST(more_keys_go_than_are_worth_listing)
{
    open_table(true);
    train_on(0, BATCH);
    assert_saves(0, BATCH);
    for (int64_t i = 1; i <= 5; i++)
        train_on(i * BATCH, BATCH);
    assert_saves(4 * (int64_t)BATCH, 2 * (int64_t)BATCH);
    ck_assert_str_eq(test_list_folder("step-2"), "index.h5 segment-0.h5");
    close_table();
}
END_TEST

static void save_elsewhere(void)
{
    rf_saver *other;
    ASSERT_OK(rf_saver_create(session, NULL, &other));
    ASSERT_OK(rf_saver_save(other, "other", 1));
    rf_saver_destroy(other);
}

static void fail_to_save(void)
{
    test_limit_file_size(1000);
    rf_status status = rf_saver_save(saver, "step", 9);
    test_limit_file_size(-1);
    ck_assert_int_eq(status, RF_ERR_IO);
}

static void lose_a_segment(void)
{
    ck_assert_int_eq(unlink("step-1/segment-0.h5"), 0);
}

static void (*const mishaps[])(void) = { save_elsewhere, fail_to_save, lose_a_segment };

START_TEST(a_save_cannot_add_to_the_one_before)
{
    bool is_keyed = _i % 2;
    open_table(is_keyed);
    train_on(0, 100);
    assert_saves(0, is_keyed ? 100 : FIXED_ROWS);
    train_on(100, 100);
    mishaps[_i / 2]();
    train_on(200, 100);
    assert_saves(is_keyed ? 100 : 0, is_keyed ? 200 : FIXED_ROWS);
    close_table();
}
END_TEST

START_TEST(a_fixed_table_is_written_as_a_whole)
{
    open_table(false);
    assert_saves(0, FIXED_ROWS);
    ASSERT_OK(rf_session_eval(session, rf_value_node(rf_assign_add(g, table, table)), NULL));
    assert_saves(0, FIXED_ROWS);
    close_table();
}
END_TEST

START_TEST(a_key_table_is_no_tensor)
{
    open_table(true);
    train_on(5, 70);
    rf_tensor result;
    ASSERT_FAILS(rf_session_eval(session, table, &result), RF_ERR_UNSUPPORTED, "is a key table");
    rf_square(g, table);
    ASSERT_FAILS(rf_graph_status(g), RF_ERR_UNSUPPORTED, "is a key table");
    rf_graph_clear_status(g);
    ASSERT_OK(rf_session_eval(session, rf_key_count(g, table), &result));
    ck_assert_int_eq(*(const int64_t *)result.data, 70);
    close_table();
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_test(cases, keys_go_and_come_back);
    tcase_add_test(cases, more_keys_go_than_are_worth_listing);
    tcase_add_loop_test(cases, a_save_cannot_add_to_the_one_before, 0, 2 * LENGTH(mishaps));
    tcase_add_test(cases, a_fixed_table_is_written_as_a_whole);
    tcase_add_test(cases, a_key_table_is_no_tensor);
}
