/* Waiting is cheap, a long kernel is no fault, and a frozen rank is one. Runs on 2 ranks. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "support/ranks.h"

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* This is a share of processor time, which a busy machine does not raise. */
START_TEST(an_idle_server_uses_under_a_twentieth_of_a_core)
{
    rf_cluster *cluster = test_open_cluster(1);
    double cpu = seconds(CLOCK_PROCESS_CPUTIME_ID), wall = seconds(CLOCK_MONOTONIC);
    if (rf_cluster_is_worker(cluster))
        sleep(1);
    ASSERT_OK(rf_cluster_close(cluster));
    double share = (seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (seconds(CLOCK_MONOTONIC) - wall);
    printf("rank %d idles at %.2f%% of a core\n", test_rank, 100 * share);
    ck_assert_double_lt(share, 0.05);
}
END_TEST

static rf_status dawdle(const rf_tensor *in, const rf_tensor *out, void *context)
{
    (void)context;
    if (*(const int32_t *)in[0].data)
        raise(SIGSTOP);
    sleep(2);
    *(int32_t *)out[0].data = 42;
    return RF_OK;
}

static rf_status run_on_server(rf_cluster *cluster, bool freeze)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_value slow = RF_NONE;
    RF_WITH (test_on_task(g, "ps", 0))
        slow = rf_apply_op(g, "Dawdle", RF_LIST(rf_scalar(g, RF_INT32, freeze)));
    rf_session *session = test_open_session(g, cluster);
    rf_status status = rf_session_eval(session, slow, NULL);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return status;
}

START_TEST(a_kernel_may_outlast_the_timeout_but_a_frozen_rank_may_not)
{
    rf_cluster *cluster;
    ASSERT_OK(
        rf_cluster_open(RF_OPTIONS(rf_cluster_options, .servers = 1, .timeout = 1), &cluster));
    if (rf_cluster_is_worker(cluster) && run_on_server(cluster, getenv("RANKFLOW_FREEZE")) != RF_OK)
        rf_cluster_abort(cluster, 7, rf_error_message());
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

void test_cases(TCase *cases)
{
    rf_op *op;
    RF_CHECK(rf_op_create("Dawdle", 1, 1, NULL, &op));
    rf_op_set_kernel(op, dawdle);
    rf_op_set_stateful(op);
    RF_CHECK(rf_op_register(op));
    test_use_mpi(cases);
    if (!getenv("RANKFLOW_FREEZE"))
        tcase_add_test(cases, an_idle_server_uses_under_a_twentieth_of_a_core);
    tcase_add_test(cases, a_kernel_may_outlast_the_timeout_but_a_frozen_rank_may_not);
}
