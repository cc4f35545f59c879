/* The launcher while a job runs: it passes on requests to stop, sees to it that mpirun ends, and
 * starts the job again after a fault. */
#ifndef RF_LAUNCH_SUPERVISOR_H
#define RF_LAUNCH_SUPERVISOR_H

#include "launch/mpirun.h"

/* Runs this same command line on the job's ranks, and returns the exit status. */
int rf_supervise(const rf_mpirun_job *job, double timeout, int restarts);

#endif
