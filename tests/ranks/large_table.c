/* Trains a table of ROWS x 32 with Adagrad, on one worker and all other ranks as servers. Prints
 * the time of a step, and checks each server's peak memory. With SAVE or RESTORE, it also does
 * that. */
#include <stdlib.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "support/ranks.h"

#define DIM 32
#define BATCH 4096
#define STEPS 301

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

static double median_step(rf_session *session, rf_value ids, rf_value step, int rows)
{
    static int64_t batch[BATCH];
    double seconds[STEPS];
    uint64_t random = 1;
    for (int i = 0; i < STEPS; i++) {
        for (int j = 0; j < BATCH; j++)
            batch[j] = test_random_below(&random, rows);
        double began = rf_now();
        rf_tensor fed = rf_tensor_view(RF_INT64, RF_SHAPE(BATCH), batch);
        RF_CHECK(rf_session_run(session, RF_FEEDS({ ids, fed }), &step, 1, NULL));
        seconds[i] = rf_now() - began;
    }
    qsort(seconds, STEPS, sizeof *seconds, ascending);
    return seconds[STEPS / 2];
}

static void work(rf_cluster *cluster, int rows)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value table = rf_embedding_table(g, "table", RF_FLOAT32, RF_SHAPE(rows, DIM),
                                        rf_init_uniform(-0.05, 0.05, 1));
    rf_value ids = rf_placeholder(g, "ids", RF_INT64, RF_SHAPE(BATCH));
    rf_value loss = rf_square(g, rf_embedding_lookup(g, table, ids));
    rf_optimizer *optimizer = rf_optimizer_create(g, "adagrad", 0.1);
    rf_optimizer_set_sync(optimizer, RF_NONE);
    rf_value step = rf_optimizer_minimize(optimizer, loss, RF_NONE);

    rf_session *session = test_open_session(g, cluster);
    rf_saver *saver;
    ASSERT_OK(rf_saver_create(session, NULL, &saver));
    if (getenv("RESTORE"))
        ASSERT_OK(rf_saver_restore(saver, getenv("RESTORE")));
    else
        ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    printf("%d rows: %.3f ms a step\n", rows, 1e3 * median_step(session, ids, step, rows));
    if (getenv("SAVE"))
        ASSERT_OK(rf_saver_save(saver, getenv("SAVE"), 1));
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

START_TEST(no_rank_holds_much_more_than_its_share)
{
    const char *text = getenv("ROWS");
    int rows = text ? (int)strtol(text, NULL, 10) : 4000000, servers = test_size - 1;
    double before = peak_bytes(),
           share = 2.0 * rows * DIM * sizeof(float) / (servers ? servers : 1);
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
