/* Sends, saves and restores a tensor of each size in TENSOR_BYTES. Runs on 2 ranks. */
#include <stdlib.h>

#include "base/file.h"
#include "support/ranks.h"

/* Depends on every bit of the offset, so a piece that lands 2 or 4 GiB away shows. */
static uint8_t pattern(int64_t offset)
{
    return (uint8_t)(((uint64_t)offset * 0x9E3779B97F4A7C15) >> 56);
}

static int64_t length; /* the same on both ranks */

static rf_status shape_of_pattern(const rf_tensor *in, rf_tensor *out, void *context)
{
    (void)in, (void)context;
    out[0] = (rf_tensor){ RF_UINT8, RF_SHAPE(length), NULL };
    return RF_OK;
}

static rf_status make_pattern(const rf_tensor *in, const rf_tensor *out, void *context)
{
    (void)in, (void)context;
    uint8_t *bytes = out[0].data;
    for (int64_t i = 0, count = length; i < count; i++)
        bytes[i] = pattern(i);
    return RF_OK;
}

static void assert_pattern(rf_tensor got)
{
    ck_assert_int_eq(got.shape.dims[0], length);
    const uint8_t *bytes = got.data;
    int64_t first_wrong = 0;
    while (first_wrong < length && bytes[first_wrong] == pattern(first_wrong))
        first_wrong++;
    ck_assert_int_eq(first_wrong, length);
}

typedef struct {
    rf_graph *graph;
    rf_value variable, fill;
    rf_session *session;
    rf_saver *saver;
} job;

/* Rank 0 makes the pattern, and rank 1 holds the variable. */
static job open_job(rf_cluster *cluster)
{
    job j = { 0 };
    ASSERT_OK(rf_graph_create(&j.graph));
    RF_WITH (rf_scope_servers(j.graph))
        j.variable = rf_get_variable(j.graph, "v", RF_UINT8, RF_SHAPE(length), rf_init_constant(0));
    rf_value made = rf_apply_op(j.graph, "Pattern", NULL, 0);
    j.fill = rf_value_node(rf_assign(j.graph, j.variable, made));
    j.session = test_open_session(j.graph, cluster);
    return j;
}

static void send_and_save(job *j)
{
    ASSERT_OK(rf_session_eval(j->session, j->fill, NULL));
    ASSERT_OK(rf_saver_create(j->session, NULL, &j->saver));
    ASSERT_OK(rf_saver_save(j->saver, "large", length));
}

static void restore_and_fetch(job *j)
{
    rf_path path;
    ASSERT_OK(rf_path_format(&path, "large-%lld", (long long)length));
    ASSERT_OK(rf_saver_create(j->session, NULL, &j->saver));
    ASSERT_OK(rf_saver_restore(j->saver, path.text));
    rf_tensor got;
    ASSERT_OK(rf_session_eval(j->session, j->variable, &got));
    assert_pattern(got);
}

/* Each stage has a cluster of its own, so that the second can only know what was saved. */
static void run_stage(void (*stage)(job *))
{
    rf_cluster *cluster = test_open_cluster(1);
    if (rf_cluster_is_worker(cluster)) {
        job j = open_job(cluster);
        stage(&j);
        rf_saver_destroy(j.saver);
        rf_session_destroy(j.session);
        rf_graph_destroy(j.graph);
    }
    ASSERT_OK(rf_cluster_close(cluster));
}

START_TEST(a_tensor_is_sent_saved_and_restored_intact)
{
    char *sizes = getenv("TENSOR_BYTES");
    ck_assert_ptr_nonnull(sizes);
    while (sizes && (length = strtoll(sizes, &sizes, 10)) > 0) {
        run_stage(send_and_save);
        run_stage(restore_and_fetch);
    }
}
END_TEST

void test_cases(TCase *cases)
{
    rf_op *op;
    RF_CHECK(rf_op_create("Pattern", 0, 1, NULL, &op));
    rf_op_set_shape_rule(op, shape_of_pattern);
    rf_op_set_kernel(op, make_pattern);
    rf_op_set_stateful(op);
    RF_CHECK(rf_op_register(op));
    test_use_mpi(cases);
    tcase_add_test(cases, a_tensor_is_sent_saved_and_restored_intact);
}
