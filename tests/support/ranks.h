/* For Check programs that run on every rank of an mpirun, without forking. */
#ifndef RF_TESTS_RANKS_H
#define RF_TESTS_RANKS_H

#include "support/test.h"

extern int test_rank, test_size;

/* Keeps MPI initialised across the tests, so that each can open a cluster of its own. */
void test_use_mpi(TCase *cases);

/* With the transport and the device that RANKFLOW_TEST_TRANSPORT and RANKFLOW_TEST_GPU name. */
rf_cluster *test_open_cluster(int servers);
rf_session *test_open_session(rf_graph *g, rf_cluster *cluster);

/* Opens the scope of /job:JOB/task:TASK. */
rf_graph *test_on_task(rf_graph *g, const char *job, int task);

/* Runs a scalar. */
double test_eval(rf_session *session, rf_value value);

#endif
