/* How a process that may be one of many ranks ends on an error: with one message for the job. */
#ifndef RF_LAUNCH_FAILURE_H
#define RF_LAUNCH_FAILURE_H

#include "launch/exit_status.h"
#include "rankflow/cluster.h"

/* Reports this thread's error message and returns EXIT_BAD_INPUT. Under mpirun all ranks call it,
 * and one prints. */
int rf_refuse(void);

/* Ends the whole job with this thread's message, unless `status` is RF_OK. */
void rf_abort_on_failure(rf_cluster *cluster, rf_status status, int exit_status);

#endif
