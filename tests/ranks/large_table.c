/* Trains a table of ROWS x 32 and one of a tenth as many rows with Adagrad, on one worker and all
 * other ranks as servers. Prints the time of each one's step, and checks each rank's peak memory.
 * With SAVE or RESTORE, it also does that, and a save in the background must copy no table. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "support/ranks.h"

#define DIM 32
#define BATCH 4096
#define STEPS 300
#define TURN 30 /* steps */

static double peak_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return 1024.0 * (double)usage.ru_maxrss;
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

typedef struct {
    int rows;
    rf_value step;
    double seconds[STEPS];
} model;

/* The two take turns, so that a change in the machine's speed meets both. */
static void time_steps(rf_session *session, rf_value ids, model models[2])
{
    static int64_t batch[BATCH];
    rf_feed feed = { ids, rf_tensor_view(RF_INT64, RF_SHAPE(BATCH), batch) };
    uint64_t random = 1;
    for (int i = 0; i < 2 * STEPS; i++) {
        model *m = &models[i / TURN % 2];
        for (int j = 0; j < BATCH; j++)
            batch[j] = test_random_below(&random, m->rows);
        double began = rf_now();
        RF_CHECK(rf_session_run(session, &feed, 1, &m->step, 1, NULL));
        m->seconds[i / (2 * TURN) * TURN + i % TURN] = rf_now() - began;
    }
    for (model *m = models; m < models + 2; m++) {
        qsort(m->seconds, STEPS, sizeof *m->seconds, ascending);
        printf("%d rows: %.3f ms a step\n", m->rows, 1e3 * m->seconds[STEPS / 2]);
    }
}

static void work(rf_cluster *cluster, int rows)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(BATCH));
    model models[] = { { .rows = rows / 10 }, { .rows = rows } };
    for (int i = 0; i < 2; i++) {
        rf_value table =
            rf_embedding_table(g, i ? "large" : "small", RF_FLOAT32, RF_SHAPE(models[i].rows, DIM),
                               rf_init_uniform(-0.05, 0.05, 1));
        rf_value loss = rf_square(g, rf_embedding_lookup(g, table, ids));
        rf_optimizer *optimizer = rf_optimizer_create(g, "adagrad", 0.1);
        rf_optimizer_set_sync(optimizer, RF_NONE);
        models[i].step = rf_optimizer_minimize(optimizer, loss, RF_NONE);
    }

    rf_session *session = test_open_session(g, cluster);
    rf_saver *saver;
    ASSERT_OK(rf_saver_create(session, RF_OPTIONS(rf_saver_options, .background = true), &saver));
    if (getenv("RESTORE"))
        ASSERT_OK(rf_saver_restore(saver, getenv("RESTORE")));
    else
        ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    time_steps(session, ids, models);
    if (getenv("SAVE"))
        ASSERT_OK(rf_saver_save(saver, getenv("SAVE"), 1));
    ASSERT_OK(rf_saver_wait(saver));
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

START_TEST(no_rank_holds_much_more_than_its_share)
{
    const char *text = getenv("ROWS");
    int rows = text ? (int)strtol(text, NULL, 10) : 4000000, servers = test_size - 1;
    double before = peak_bytes(),
           share = 2 * 1.1 * rows * DIM * sizeof(float) / (servers ? servers : 1);
    rf_cluster *cluster = test_open_cluster(servers);
    if (test_rank == 0)
        work(cluster, rows);
    ASSERT_OK(rf_cluster_close(cluster));
    printf("rank %d: peak %.0f MiB, of which %.0f at the start; a share is %.0f\n", test_rank,
           peak_bytes() / 0x1p20, before / 0x1p20, share / 0x1p20);
    ck_assert_double_lt(peak_bytes() - before, (test_rank || !servers ? 1.2 : 0.2) * share);
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    tcase_add_test(cases, no_rank_holds_much_more_than_its_share);
}
