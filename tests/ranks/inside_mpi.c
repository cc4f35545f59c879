/* The library inside a program that uses MPI itself, at the thread level in RANKFLOW_MPI_THREADS.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>

#include "support/ranks.h"

static bool wants_threads(void)
{
    const char *level = getenv("RANKFLOW_MPI_THREADS");
    return level && strcmp(level, "multiple") == 0;
}

static void start_mpi(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, wants_threads() ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
}

static void finish_mpi(void)
{
    MPI_Finalize(); /* fails the job if the library has done so already */
}

static double count_up_and_save(rf_cluster *cluster, int half)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value v = rf_get_variable(g, "v", RF_FLOAT32, RF_SHAPE(100000), rf_init_constant(half));
    rf_value doubled = rf_mean(g, rf_assign(g, v, rf_shift(g, rf_scale(g, v, 2), 1)));
    rf_session *session = test_open_session(g, cluster);
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));

    rf_saver *saver;
    ASSERT_OK(rf_saver_create(session, RF_OPTIONS(rf_saver_options, .background = true), &saver));
    ASSERT_OK(rf_saver_save(saver, half ? "odd" : "even", 1));
    test_eval(session, doubled);
    ASSERT_OK(rf_saver_wait(saver));
    ASSERT_OK(rf_saver_restore(saver, half ? "odd-1" : "even-1"));
    double result = test_eval(session, doubled);
    rf_saver_destroy(saver);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return result;
}

/* Twice, since the second time shows that the first left MPI in good order. */
START_TEST(two_clusters_run_side_by_side_on_the_programs_communicators)
{
    int half = test_rank % 2;
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, half, test_rank, &comm);
    rf_cluster *cluster;
    ASSERT_OK(
        rf_cluster_open(RF_OPTIONS(rf_cluster_options, .servers = 1, .mpi_comm = &comm), &cluster));
    ck_assert_int_eq(rf_cluster_rank(cluster), test_rank / 2);
    double result = rf_cluster_is_worker(cluster) ? count_up_and_save(cluster, half) : 0;
    ASSERT_OK(rf_cluster_close(cluster));

    MPI_Allreduce(MPI_IN_PLACE, &result, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    ck_assert_double_eq(result, 1 + 3);
    MPI_Comm_free(&comm);
}
END_TEST

static void *open_from_thread(void *unused)
{
    rf_cluster *cluster;
    ASSERT_FAILS(rf_cluster_open(NULL, &cluster), RF_ERR_STATE, "the thread that initialised MPI");
    return unused;
}

START_TEST(another_thread_is_refused_where_mpi_forbids_it)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, open_from_thread, NULL), 0);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(an_intercommunicator_is_refused)
{
    MPI_Comm half, bridge;
    MPI_Comm_split(MPI_COMM_WORLD, test_rank % 2, test_rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !(test_rank % 2), 0, &bridge);
    rf_cluster *cluster;
    ASSERT_FAILS(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .mpi_comm = &bridge), &cluster),
                 RF_ERR_ARGUMENT, "intercommunicator");
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_unchecked_fixture(cases, start_mpi, finish_mpi);
    tcase_add_loop_test(cases, two_clusters_run_side_by_side_on_the_programs_communicators, 0, 2);
    tcase_add_test(cases, an_intercommunicator_is_refused);
    if (!wants_threads())
        tcase_add_test(cases, another_thread_is_refused_where_mpi_forbids_it);
}
