/* Tables on any layout, against plain loops in double. Set by the environment:
 *
 *   SERVERS  how many ranks are servers; by default they are colocated
 *   SAVE     a prefix to save a table under
 *   RESTORE  what to restore that table from
 *
 * Rank 0 prints a checksum of what it has trained, which no number of servers may change. */
#include <math.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <zlib.h>

#include "support/ranks.h"

#define ROWS 1003
#define DIM 7
#define CELLS ((size_t)ROWS * DIM)
#define DENSE 300001 /* several pieces on each server */
#define BATCH 11
#define ITEMS 3
#define BAG 4
#define PADDING (-1)
#define STEPS 5
#define RATE 0.05
#define DECAY 1e-3

static rf_cluster *cluster;
static rf_graph *g;
static rf_session *session;

static bool open_worker(void)
{
    const char *servers = getenv("SERVERS");
    cluster = test_open_cluster(servers ? (int)strtol(servers, NULL, 10) : 0);
    if (!rf_cluster_is_worker(cluster))
        return false;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    session = test_open_session(g, cluster);
    return true;
}

static void close_all(void)
{
    rf_session_destroy(session);
    rf_graph_destroy(g);
    session = NULL;
    g = NULL;
    ASSERT_OK(rf_cluster_close(cluster));
}

static void meet(void)
{
    test_eval(session, rf_replica_sum(g, rf_scalar(g, RF_INT32, 1)));
}

static void initialize(void)
{
    rf_value init = rf_global_variables_initializer(g);
    if (test_rank == 0)
        ASSERT_OK(rf_session_eval(session, init, NULL));
    meet();
}

static rf_value add_table(const char *name, int64_t rows, int64_t dim)
{
    return rf_embedding_table(g, name, RF_FLOAT32, RF_SHAPE(rows, dim),
                              rf_init_normal(0.1, 0.5, 7));
}

/* ---- Training. loss = mean((sum of items' rows . mean of bag's rows - 1)^2) + DECAY |dense|^2 */

typedef struct {
    int32_t items[BATCH][ITEMS];
    int64_t bags[BATCH][BAG];
} batch;

/* Most ids are among a few, so they repeat within a worker's share and across workers. */
static batch draw_batch(uint64_t *random)
{
    batch b;
    for (int i = 0; i < BATCH; i++) {
        for (int j = 0; j < ITEMS; j++)
            b.items[i][j] = j ? test_random_below(random, 9) : test_random_below(random, ROWS);
        for (int j = 0; j < BAG; j++)
            b.bags[i][j] = i == 3 ? PADDING : test_random_below(random, 14) - 1;
    }
    b.items[0][0] = ROWS - 1;
    return b;
}

typedef struct {
    double value[CELLS + DENSE], gradient[CELLS + DENSE], m[CELLS + DENSE], v[CELLS + DENSE];
    bool touched[ROWS];
} reference;

static void add_example(reference *r, const int32_t *items, const int64_t *bag, int count)
{
    double sum[DIM] = { 0 }, mean[DIM] = { 0 }, error = -1, size = 0;
    for (int j = 0; j < BAG; j++)
        size += bag[j] != PADDING;
    for (int d = 0; d < DIM; d++) {
        for (int j = 0; j < ITEMS; j++)
            sum[d] += r->value[items[j] * DIM + d];
        for (int j = 0; j < BAG; j++)
            mean[d] += bag[j] == PADDING ? 0 : r->value[bag[j] * DIM + d] / size;
        error += sum[d] * mean[d];
    }
    for (int d = 0; d < DIM; d++) {
        for (int j = 0; j < ITEMS; j++) {
            r->gradient[items[j] * DIM + d] += 2 * error * mean[d] / count;
            r->touched[items[j]] = true;
        }
        for (int j = 0; j < BAG; j++) {
            if (bag[j] == PADDING)
                continue;
            r->gradient[bag[j] * DIM + d] += 2 * error * sum[d] / size / count;
            r->touched[bag[j]] = true;
        }
    }
}

typedef struct {
    const char *optimizer;
    double clip_value, clip_norm;
    bool sync, also_dense;
} recipe;

static const recipe recipes[] = {
    { "sgd", .sync = true },
    { "momentum", .sync = true, .clip_value = 0.3, .clip_norm = 0.7 },
    { "adam", .sync = true },
    { "momentum", .sync = true, .also_dense = true, .clip_norm = 0.7 },
    { "adagrad", .clip_value = 0.3, .clip_norm = 0.7 },
};

static void apply(reference *r, const char *optimizer, size_t i, double gradient, int step)
{
    if (strcmp(optimizer, "momentum") == 0) {
        gradient = r->m[i] = 0.9 * r->m[i] + gradient;
    } else if (strcmp(optimizer, "adagrad") == 0) {
        r->v[i] += gradient * gradient;
        gradient /= sqrt(0.1 + r->v[i]);
    } else if (strcmp(optimizer, "adam") == 0) {
        r->m[i] += (gradient - r->m[i]) * 0.1;
        r->v[i] += (gradient * gradient - r->v[i]) * 0.001;
        gradient = r->m[i] / (sqrt(r->v[i]) + 1e-3) * sqrt(1 - pow(0.999, step + 1)) /
                   (1 - pow(0.9, step + 1));
    }
    r->value[i] -= RATE * gradient;
}

static void take_step(reference *r, const recipe *how, const batch *b, int count, int step)
{
    memset(r->touched, how->also_dense, sizeof r->touched);
    for (size_t i = 0; i < CELLS + DENSE; i++)
        r->gradient[i] = i >= CELLS || how->also_dense ? 2 * DECAY * r->value[i] : 0;
    for (int i = 0; i < count; i++)
        add_example(r, b->items[i], b->bags[i], count);
    double squares = 0;
    for (size_t i = 0; i < CELLS + DENSE; i++) {
        if (how->clip_value > 0)
            r->gradient[i] = fmax(fmin(r->gradient[i], how->clip_value), -how->clip_value);
        squares += r->gradient[i] * r->gradient[i];
    }
    double factor = how->clip_norm > 0 ? how->clip_norm / sqrt(squares) : 1;
    ck_assert_double_le(factor, 1); /* so that the test does clip */
    for (size_t i = 0; i < CELLS + DENSE; i++)
        if (i >= CELLS || r->touched[i / DIM])
            apply(r, how->optimizer, i, factor * r->gradient[i], step);
}

typedef struct {
    rf_value variables[2], items, bags, step;
} model;

static model build_model(const recipe *how)
{
    model m;
    rf_value table = m.variables[0] = add_table("table", ROWS, DIM);
    m.variables[1] =
        rf_get_variable(g, "dense", RF_FLOAT32, RF_SHAPE(DENSE), rf_init_normal(0, 1, 8));
    m.items = rf_placeholder(g, "items", RF_INT32, RF_SHAPE(RF_UNKNOWN, ITEMS));
    m.bags = rf_placeholder(g, "bags", RF_INT64, RF_SHAPE(RF_UNKNOWN, BAG));
    rf_value sum = rf_reduce_sum(g, rf_embedding_lookup(g, table, m.items), RF_INTS(1), false);
    rf_value product =
        rf_multiply(g, sum, rf_embedding_bag(g, table, m.bags, RF_COMBINE_MEAN, PADDING));
    rf_value error = rf_shift(g, rf_reduce_sum(g, product, RF_INTS(1), false), -1);
    rf_value loss = rf_mean(g, rf_square(g, error));
    for (int i = !how->also_dense; i < 2; i++)
        loss = rf_add(g, loss, rf_scale(g, rf_sum(g, rf_square(g, m.variables[i])), DECAY));

    rf_optimizer *optimizer = rf_optimizer_create(g, how->optimizer, RATE);
    if (strcmp(how->optimizer, "adam") == 0) /* the default would magnify rounding near zero */
        rf_optimizer_set(optimizer, "epsilon", 1e-3);
    if (how->clip_value > 0)
        rf_optimizer_set(optimizer, "clipvalue", how->clip_value);
    if (how->clip_norm > 0)
        rf_optimizer_set(optimizer, "global_clipnorm", how->clip_norm);
    if (how->sync)
        rf_optimizer_set_sync(optimizer, rf_size(g, error));
    m.step = rf_optimizer_minimize(optimizer, loss, RF_NONE);
    return m;
}

static void run_step(const model *m, const batch *b, int first, int end)
{
    rf_tensor items = rf_tensor_view(RF_INT32, RF_SHAPE(end - first, ITEMS), b->items + first);
    rf_tensor bags = rf_tensor_view(RF_INT64, RF_SHAPE(end - first, BAG), b->bags + first);
    ASSERT_OK(rf_session_run(session, RF_FEEDS({ m->items, items }, { m->bags, bags }),
                             RF_LIST(m->step), NULL));
}

static void read_values(const model *m, float *values)
{
    rf_tensor got[2];
    ASSERT_OK(rf_session_run(session, RF_NO_FEEDS, m->variables, 2, got));
    memcpy(values, got[0].data, CELLS * sizeof *values);
    memcpy(values + CELLS, got[1].data, DENSE * sizeof *values);
    meet();
}

static void train(const recipe *how)
{
    static reference r;
    static float values[CELLS + DENSE];
    model m = build_model(how);
    initialize();
    read_values(&m, values);
    memset(&r, 0, sizeof r);
    for (size_t i = 0; i < CELLS + DENSE; i++)
        r.value[i] = values[i];

    uint64_t random = 5;
    int workers = rf_cluster_workers(cluster);
    for (int step = 0; step < STEPS; step++) {
        batch b = draw_batch(&random);
        int count = step == 2 ? 1 : BATCH; /* one example leaves all but the last worker empty */
        take_step(&r, how, &b, count, step);
        if (how->sync) {
            run_step(&m, &b, count * test_rank / workers, count * (test_rank + 1) / workers);
            continue;
        }
        if (step % workers == test_rank)
            run_step(&m, &b, 0, count);
        meet();
    }

    /* Values near 1 take a few hundred roundings of 6e-8, and a lost term would be 1e-3 or more. */
    read_values(&m, values);
    for (size_t i = 0; i < CELLS + DENSE; i++)
        if (!(fabs(values[i] - r.value[i]) < 2e-5))
            ck_abort_msg("element %zu is %.9g, expected %.9g", i, values[i], r.value[i]);
    if (test_rank == 0)
        printf("checksum %08lx\n", crc32(0, (const Bytef *)values, sizeof values));
}

START_TEST(training_matches_plain_loops)
{
    if (open_worker())
        train(&recipes[_i]);
    close_all();
}
END_TEST

/* ---- Bad ids ---- */

static void refuse_bad_ids(void)
{
    static const int64_t bad[] = { -1, ROWS, ((int64_t)1 << 32) + 5 };
    rf_value table = add_table("words", ROWS, DIM);
    rf_value ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(2));
    rf_value rows = rf_embedding_lookup(g, table, ids);
    rf_value step = rf_optimizer_minimize(rf_optimizer_create(g, "sgd", 1), rows, RF_NONE);
    initialize();
    for (int i = 0; i < 2 * LENGTH(bad); i++) {
        char text[100];
        snprintf(text, sizeof text, "table \"words\": id %lld is outside [0, 1003)",
                 (long long)bad[i / 2]);
        rf_feed feed = { ids, rf_tensor_view(RF_INT64, RF_SHAPE(2), (int64_t[]){ 5, bad[i / 2] }) };
        ASSERT_FAILS(rf_session_run(session, &feed, 1, i % 2 ? &step : &rows, 1, NULL),
                     RF_ERR_ARGUMENT, text);
    }
    rf_feed good = { ids, rf_tensor_view(RF_INT64, RF_SHAPE(2), (int64_t[]){ 0, ROWS - 1 }) };
    ASSERT_OK(rf_session_run(session, &good, 1, RF_LIST(rows, step), NULL));
}

START_TEST(a_bad_id_is_named_and_the_session_goes_on)
{
    if (open_worker())
        refuse_bad_ids();
    close_all();
}
END_TEST

/* ---- Initial values, assignments, saving and restoring ---- */

#define LONG_ROWS 100003 /* several pieces on each server, and for each read */

static void assert_same(rf_value variable, rf_value want)
{
    rf_tensor got[2];
    ASSERT_OK(rf_session_run(session, RF_NO_FEEDS, RF_LIST(variable, want), got));
    ck_assert(memcmp(got[0].data, got[1].data, sizeof(float) * LONG_ROWS * 13) == 0);
}

static void keep_values(void)
{
    rf_shape shape = RF_SHAPE(LONG_ROWS, 13);
    rf_value table = add_table("long", LONG_ROWS, 13);
    rf_value ids = rf_range(g, RF_INT32, 0, LONG_ROWS, 1),
             rows = rf_embedding_lookup(g, table, ids);
    ASSERT_FAILS(rf_session_eval(session, rows, NULL), RF_ERR_STATE, "\"long\" is not initialised");
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    assert_same(table, rf_random_normal(g, RF_FLOAT32, shape, 0.1, 0.5, 7));
    assert_same(table, rows);

    rf_value counted = rf_reshape(g, rf_range(g, RF_FLOAT32, 0, LONG_ROWS * 13, 1), shape);
    rf_saver *saver;
    ASSERT_OK(rf_saver_create(session, NULL, &saver));
    if (getenv("RESTORE"))
        ASSERT_OK(rf_saver_restore(saver, getenv("RESTORE")));
    else
        assert_same(rf_assign(g, table, counted), counted);
    assert_same(rows, counted);
    if (getenv("SAVE"))
        ASSERT_OK(rf_saver_save(saver, getenv("SAVE"), 1));
    rf_saver_destroy(saver);

    rf_value runs = rf_get_variable(g, "runs", RF_FLOAT32, shape, rf_init_constant(0));
    ASSERT_OK(rf_session_eval(session, rf_value_node(rf_assign(g, runs, table)), NULL));
    assert_same(rf_gather(g, runs, ids, 0), counted);
}

START_TEST(values_do_not_depend_on_the_layout)
{
    if (open_worker() && test_rank == 0)
        keep_values();
    close_all();
}
END_TEST

/* ---- Bytes moved, as MPI's profiling interface sees them ---- */

static struct {
    MPI_Request request;
    long bytes;
} sends[4096];
static atomic_long bytes_sent;

static long *bytes_of(MPI_Request request)
{
    int i = 0;
    while (i < LENGTH(sends) - 1 && sends[i].request && sends[i].request != request)
        i++;
    sends[i].request = request;
    return &sends[i].bytes;
}

int MPI_Send_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    int error = PMPI_Send_init(buf, count, datatype, dest, tag, comm, request);
    *bytes_of(*request) = count;
    return error;
}

int MPI_Request_free(MPI_Request *request)
{
    *bytes_of(*request) = 0;
    return PMPI_Request_free(request);
}

int MPI_Start(MPI_Request *request)
{
    bytes_sent += *bytes_of(*request);
    return PMPI_Start(request);
}

#define WIDE 1024
#define DISTINCT 12

static void look_up_few_rows(void)
{
    int64_t many[600];
    for (int i = 0; i < LENGTH(many); i++)
        many[i] = i % DISTINCT;
    rf_value table = add_table("wide", 500, WIDE);
    rf_value ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(LENGTH(many)));
    rf_value loss = rf_square(g, rf_embedding_lookup(g, table, ids));
    rf_value step = rf_optimizer_minimize(rf_optimizer_create(g, "sgd", 1), loss, RF_NONE);
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    rf_feed feed = { ids, rf_tensor_view(RF_INT64, rf_value_shape(ids), many) };
    ASSERT_OK(rf_session_run(session, &feed, 1, &step, 1, NULL));
}

/* The lowest ids are spread evenly: each server sends its share of them, and gets it back. */
START_TEST(only_distinct_rows_move)
{
    bytes_sent = 0;
    setenv("RANKFLOW_TEST_TRANSPORT", "mpi", 1); /* whose bytes we can count; this test is last */
    bool is_worker = open_worker();
    long servers = rf_cluster_servers(cluster), row_bytes = WIDE * sizeof(float);
    if (test_rank == 0)
        look_up_few_rows();
    close_all();
    if (servers && (test_rank == 0 || !is_worker)) {
        long rows = is_worker ? DISTINCT : DISTINCT / servers;
        ck_assert_int_ge(bytes_sent, rows * row_bytes);
        ck_assert_int_lt(bytes_sent, (rows + 1) * row_bytes); /* ids and signals are small */
    }
}
END_TEST

/* With as many rows as the table, it is dealt out with it, so no piece is a run of the product. */
static void assign_product_beside_table(void)
{
    enum {
        UNITS = 8
    };
    float x[ROWS], dy[UNITS];
    for (int i = 0; i < ROWS; i++)
        x[i] = (float)i;
    for (int j = 0; j < UNITS; j++)
        dy[j] = (float)(j + 1);
    rf_value beside = RF_NONE;
    RF_WITH (rf_scope_colocate(g, add_table("table", ROWS, DIM)))
        beside = rf_get_variable(g, "w", RF_FLOAT32, RF_SHAPE(ROWS, UNITS), rf_init_constant(0));
    rf_value product = rf_matmul_transposed(
        g, rf_constant(g, rf_tensor_view(RF_FLOAT32, RF_SHAPE(1, ROWS), x)),
        rf_constant(g, rf_tensor_view(RF_FLOAT32, RF_SHAPE(1, UNITS), dy)), true, false);
    rf_value assign = rf_assign(g, beside, product);

    rf_session_destroy(session); /* on more threads, so small a product is made whole */
    ASSERT_OK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster, .threads = 1),
                                &session));
    rf_tensor got;
    ASSERT_OK(rf_session_eval(session, assign, &got));
    for (int i = 0; i < ROWS * UNITS; i++)
        ck_assert_double_eq(rf_tensor_at(&got, i), x[i / UNITS] * dy[i % UNITS]);
}

START_TEST(a_variable_beside_a_table_gets_its_own_rows_of_a_product)
{
    if (open_worker() && test_rank == 0)
        assign_product_beside_table();
    close_all();
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    tcase_add_test(cases, values_do_not_depend_on_the_layout);
    if (getenv("SAVE") || getenv("RESTORE"))
        return;
    tcase_add_loop_test(cases, training_matches_plain_loops, 0, LENGTH(recipes));
    tcase_add_test(cases, a_bad_id_is_named_and_the_session_goes_on);
    tcase_add_test(cases, a_variable_beside_a_table_gets_its_own_rows_of_a_product);
    tcase_add_test(cases, only_distinct_rows_move);
}
