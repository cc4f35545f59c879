/* In a steady step our own code allocates nothing, on workers or on servers. The linker sends each
 * allocation of our objects, and none of the libraries', through the wrappers below. */
#include <stdatomic.h>
#include <sys/types.h>

#include "support/files.h"
#include "support/ranks.h"
#include "train/job/load_config.h"
#include "train/loop/trainer.h"

static atomic_long allocations;

#define COUNT(result, name, parameters, arguments) \
    result __real_##name parameters;               \
    result __wrap_##name parameters                \
    {                                              \
        allocations++;                             \
        return __real_##name arguments;            \
    }

COUNT(void *, malloc, (size_t n), (n))
COUNT(void *, calloc, (size_t n, size_t size), (n, size))
COUNT(void *, realloc, (void *p, size_t n), (p, n))
COUNT(void *, aligned_alloc, (size_t a, size_t n), (a, n))
COUNT(int, posix_memalign, (void **p, size_t a, size_t n), (p, a, n))
COUNT(char *, strdup, (const char *s), (s))
COUNT(void *, mmap, (void *p, size_t n, int a, int b, int fd, off_t at), (p, n, a, b, fd, at))

static rf_status scalar_shape(const rf_tensor *in, rf_tensor *out, void *context)
{
    (void)in, (void)context;
    out[0] = (rf_tensor){ RF_INT64, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status read_count(const rf_tensor *in, const rf_tensor *out, void *context)
{
    (void)in, (void)context;
    *(int64_t *)out[0].data = allocations;
    return RF_OK;
}

static void register_op(void)
{
    rf_op *op;
    RF_CHECK(rf_op_create("Allocations", 0, 1, NULL, &op));
    rf_op_set_shape_rule(op, scalar_shape);
    rf_op_set_kernel(op, read_count);
    rf_op_set_stateful(op);
    RF_CHECK(rf_op_register(op));
}

/* The count on this rank, plus that on every server. */
static rf_value count_everywhere(rf_graph *g, int servers)
{
    rf_value total = rf_apply_op(g, "Allocations", NULL, 0);
    for (int task = 0; task < servers; task++)
        RF_WITH (test_on_task(g, "ps", task))
            total = rf_add(g, total, rf_apply_op(g, "Allocations", NULL, 0));
    return total;
}

static rf_value dense(rf_graph *g, const char *name, rf_value x, int64_t in, int64_t out)
{
    RF_WITH (rf_scope_variables(g, name, RF_CREATE)) {
        rf_value w =
            rf_get_variable(g, "w", RF_FLOAT32, RF_SHAPE(in, out), rf_init_glorot_uniform(1));
        rf_value b = rf_get_variable(g, "b", RF_FLOAT32, RF_SHAPE(out), rf_init_constant(0));
        x = rf_bias_add(g, rf_matmul(g, x, w), b);
    }
    return x;
}

static rf_value is_large(rf_graph *g, const rf_value *x, void *context)
{
    (void)context;
    return rf_greater(g, rf_sum(g, rf_abs(g, *x)), rf_scalar(g, RF_FLOAT32, 1));
}

static void damp(rf_graph *g, const rf_value *x, rf_value *next, void *context)
{
    (void)context;
    *next = rf_tanh(g, dense(g, "recurrent", *x, 10, 10));
}

static void train(rf_cluster *cluster, bool sync)
{
    static float pixels[8 * 600];
    int32_t classes[8] = { 1, 2, 3 };
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value x = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN, 600));
    rf_value y = rf_placeholder(g, "y", RF_INT32, RF_SHAPE(RF_UNKNOWN));
    rf_value noisy = rf_add(g, x, rf_random_normal(g, RF_FLOAT32, RF_SHAPE(600), 0, 1, RF_NO_SEED));
    rf_value filter =
        rf_get_variable(g, "filter", RF_FLOAT32, RF_SHAPE(3, 3, 8, 8), rf_init_glorot_uniform(1));
    rf_value gain = rf_get_variable(g, "gain", RF_FLOAT32, RF_SHAPE(8), rf_init_constant(1));
    const rf_window_options *same =
        RF_OPTIONS(rf_window_options, .strides = { 1, 1 }, .padding = RF_PAD_SAME);
    noisy = rf_conv2d(g, rf_reshape(g, noisy, RF_SHAPE(-1, 5, 15, 8)), filter, same);
    noisy =
        rf_batch_norm_training(g, rf_max_pool(g, noisy, 2, 2, same), gain, gain, 1e-3, NULL, NULL);
    noisy = rf_reshape(g, noisy, RF_SHAPE(-1, 600));
    rf_value logits = dense(g, "out", rf_relu(g, dense(g, "hidden", noisy, 600, 500)), 500, 10);
    rf_value table = rf_embedding_table(g, "t", RF_FLOAT32, RF_SHAPE(300, 10), rf_init_constant(0));
    logits = rf_add(g, logits, rf_embedding_lookup(g, table, y));
    rf_while_loop(g, is_large, damp, NULL, &logits, 1, 3, &logits);
    rf_value loss = rf_mean(g, rf_softmax_cross_entropy(g, logits, y));
    rf_optimizer *optimizer = rf_optimizer_create(g, "adam", 1e-3);
    if (sync)
        rf_optimizer_set_sync(optimizer, rf_size(g, y));
    rf_value step = rf_optimizer_minimize(optimizer, loss, rf_global_step(g));
    rf_value init = rf_global_variables_initializer(g);
    rf_value barrier = rf_replica_sum(g, rf_scalar(g, RF_INT32, 1));
    rf_value count = count_everywhere(g, rf_cluster_servers(cluster));

    rf_session *session = test_open_session(g, cluster);
    if (test_rank == 0)
        ASSERT_OK(rf_session_eval(session, init, NULL));
    /* Check's own assertions allocate, so there are none in here. */
    double counts[3];
    for (int round = 0; round < 3; round++) { /* the first compiles the plans */
        RF_CHECK(rf_session_eval(session, barrier, NULL));
        for (int i = 0; i < 20; i++) {
            int64_t batch = i % 2 ? 8 : 3;
            classes[i % 8] = (i * i + round) % 10; /* so the number of distinct ids varies */
            rf_tensor images = rf_tensor_view(RF_FLOAT32, RF_SHAPE(batch, 600), pixels), got[2];
            rf_tensor labels = rf_tensor_view(RF_INT32, RF_SHAPE(batch), classes);
            RF_CHECK(rf_session_run(session, RF_FEEDS({ x, images }, { y, labels }),
                                    RF_LIST(loss, step), got));
        }
        rf_tensor counted;
        RF_CHECK(rf_session_eval(session, count, &counted));
        counts[round] = rf_tensor_at(&counted, 0);
    }
    RF_CHECK(rf_session_eval(session, barrier, NULL));
    ck_assert_double_gt(counts[0], 100); /* so the wrappers do see our allocations */
    ck_assert_double_eq(counts[2], counts[1]);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

START_TEST(steps_allocate_nothing)
{
    rf_cluster *cluster = test_open_cluster(_i / 2 ? test_size / 2 : 0);
    if (rf_cluster_is_worker(cluster))
        train(cluster, _i % 2);
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

START_TEST(linear_algebra_allocates_nothing)
{
    rf_graph *g;
    rf_session *session;
    ASSERT_OK(rf_graph_create(&g));
    rf_value a = rf_random_normal(g, RF_FLOAT32, RF_SHAPE(3, 37, 37), 0, 1, 1), u, v, y[6];
    rf_value positive = rf_matmul_transposed(g, a, a, false, true);
    y[0] = rf_triangular_solve(g, rf_qr(g, a, NULL), a, false, false);
    y[1] = rf_svd(g, rf_inverse(g, a), &u, &v);
    y[2] = rf_eigh(g, positive, &v);
    y[3] = rf_determinant(g, a);
    y[4] = rf_rfft(g, a, RF_INTS(37, 32));
    y[5] = rf_replica_all_gather(g, a, 1);
    ASSERT_OK(rf_session_create(g, NULL, &session));
    RF_CHECK(rf_session_run(session, RF_NO_FEEDS, y, 6, NULL));
    long before = allocations;
    RF_CHECK(rf_session_run(session, RF_NO_FEEDS, y, 6, NULL));
    long after = allocations;
    ck_assert_int_eq(after, before);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}
END_TEST

static long count_for_run(const char *folder, const char *mode, int epochs)
{
    char text[1024];
    snprintf(text, sizeof text,
             "{data: {train: {x: &file '%s/idx', y: *file}, validation: 0.3},"
             " optimizer: adam, metrics: accuracy,"
             " model: [{layer: dense, input: x, units: 2}],"
             " loss: {type: softmax_cross_entropy, target: y},"
             " train: {mode: %s, epochs: %d, batch_size: 2, log_every: 1}}",
             folder, mode, epochs);
    rf_config config;
    ASSERT_OK(rf_config_parse("job", text, NULL, 0, &config));
    rf_path out;
    ASSERT_OK(rf_path_format(&out, "%s/%d", folder, epochs));
    rf_cluster *cluster = test_open_cluster(0);
    rf_trainer trainer;
    ASSERT_OK(rf_trainer_open(&config, cluster, out.text, 0, &trainer));
    long before = allocations;
    ASSERT_OK(rf_trainer_loop(&trainer));
    long count = allocations - before;
    ck_assert_int_eq(trainer.state.steps_done, 3 * epochs);
    rf_trainer_close(&trainer);
    ASSERT_OK(rf_cluster_close(cluster));
    rf_config_release(&config);
    return count;
}

/* Batching, shuffling, logging and evaluation included. */
START_TEST(a_longer_training_run_allocates_no_more)
{
    if (test_size > 1) /* the test above covers the other ranks */
        return;
    static const uint8_t idx[] = { 0, 0, 8, 1, 0, 0, 0, 7, 0, 1, 1, 0, 1, 0, 0 };
    char folder[] = "run-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    rf_path file;
    ASSERT_OK(rf_path_format(&file, "%s/idx", folder));
    test_write_file(file.text, idx, sizeof idx);
    const char *mode = _i ? "async" : "sync";
    count_for_run(folder, mode, 2); /* takes what a process allocates only once */
    long for_a_short_run = count_for_run(folder, mode, 3);
    ck_assert_int_gt(for_a_short_run, 0);
    ck_assert_int_eq(count_for_run(folder, mode, 12), for_a_short_run);
    ASSERT_OK(rf_path_remove(folder));
}
END_TEST

void test_cases(TCase *cases)
{
    register_op();
    test_use_mpi(cases);
    tcase_add_loop_test(cases, steps_allocate_nothing, 0, 4);
    tcase_add_test(cases, linear_algebra_allocates_nothing);
    tcase_add_loop_test(cases, a_longer_training_run_allocates_no_more, 0, 2);
}
