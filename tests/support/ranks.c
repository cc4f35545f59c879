#include "support/ranks.h"

#include <stdlib.h>

#include "transport/mpi/startup.h"

int test_rank, test_size;

static void start_mpi(void)
{
    RF_CHECK(rf_mpi_start(&test_rank, &test_size));
}

void test_use_mpi(TCase *cases)
{
    tcase_add_unchecked_fixture(cases, start_mpi, rf_mpi_finish);
}

rf_cluster *test_open_cluster(int servers)
{
    rf_cluster *cluster = NULL;
    ASSERT_OK(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .servers = servers,
                                         .transport = getenv("RANKFLOW_TEST_TRANSPORT"),
                                         .device = getenv("RANKFLOW_TEST_GPU")),
                              &cluster));
    return cluster;
}

rf_session *test_open_session(rf_graph *g, rf_cluster *cluster)
{
    rf_session *session = NULL;
    ASSERT_OK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    return session;
}

rf_graph *test_on_task(rf_graph *g, const char *job, int task)
{
    char device[64];
    snprintf(device, sizeof device, "/job:%s/task:%d", job, task);
    return rf_scope_device(g, device);
}

double test_eval(rf_session *session, rf_value value)
{
    rf_tensor got = { 0 };
    ASSERT_OK(rf_session_eval(session, value, &got));
    return rf_tensor_at(&got, 0);
}
