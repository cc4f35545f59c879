/* The launcher while a job runs: it passes on requests to stop, sees to it that mpirun ends, and
 * starts the job again after a fault, on the hosts that are left. */
#ifndef RF_LAUNCH_SUPERVISOR_H
#define RF_LAUNCH_SUPERVISOR_H

#include "launch/mpirun.h"

typedef struct rf_supervision {
    double timeout;
    int restarts;
    int min_workers; /* with which a restart may go on, if hosts are lost */
} rf_supervision;

/* Runs this same command line on the job's ranks, and returns the exit status. */
int rf_supervise(const rf_mpirun_job *job, rf_supervision terms);

#endif
