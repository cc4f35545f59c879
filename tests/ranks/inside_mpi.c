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

static void take_steps(rf_cluster *cluster, MPI_Comm workers)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value w = rf_get_variable(g, "w", RF_FLOAT32, RF_SHAPE(256, 256), rf_init_constant(0));
    rf_value loss = rf_sum(g, w);
    rf_optimizer *sgd = rf_optimizer_create(g, "sgd", 1);
    rf_optimizer_set_sync(sgd, rf_scalar(g, RF_FLOAT64, test_rank ? 1 : 2));
    rf_value step = rf_optimizer_minimize(sgd, loss, RF_NONE);
    rf_value other =
        rf_get_variable(g, "other", RF_FLOAT32, RF_SHAPE(256, 256), rf_init_constant(0));
    rf_value x = rf_fill(g, RF_SHAPE(test_rank ? 2048 : 1, 256), loss); /* worker 0 is done first */
    rf_value afterwards = rf_sum(g, rf_matmul(g, x, other));
    rf_session *session = test_open_session(g, cluster);
    ASSERT_OK(rf_session_set_timeout(session, 20));
    if (test_rank == 0)
        ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int i = 0; i < 10; i++) {
        MPI_Barrier(workers);
        rf_tensor got[3];
        ASSERT_OK(rf_session_run(session, NULL, 0, RF_LIST(loss, step, afterwards), got));
        ck_assert_double_eq(rf_tensor_at(got, 0), -256 * 256 * i);
    }
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

/* A worker that waits in the program's own call may serve nobody, so no other's run may need it. */
START_TEST(workers_may_wait_for_each_other_between_steps)
{
    MPI_Comm world = MPI_COMM_WORLD, role;
    rf_cluster *cluster;
    ASSERT_OK(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .servers = 1, .mpi_comm = &world),
                              &cluster));
    MPI_Comm_split(world, rf_cluster_is_worker(cluster), test_rank, &role);
    if (rf_cluster_is_worker(cluster))
        take_steps(cluster, role);
    ASSERT_OK(rf_cluster_close(cluster));
    MPI_Comm_free(&role);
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
    tcase_add_test(cases, workers_may_wait_for_each_other_between_steps);
    tcase_add_test(cases, an_intercommunicator_is_refused);
    if (!wants_threads())
        tcase_add_test(cases, another_thread_is_refused_where_mpi_forbids_it);
}
