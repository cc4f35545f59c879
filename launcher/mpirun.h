/* Starting a job's ranks with Open MPI's mpirun, and standing by until they end. */
#ifndef RF_LAUNCHER_MPIRUN_H
#define RF_LAUNCHER_MPIRUN_H

#include "command.h"

typedef struct mpirun_job {
    int ranks;    /* 0 for one on each host */
    int threads;  /* per rank; 0 for the default */
    bool by_host; /* deal the ranks to the hosts in turn */
} mpirun_job;

/* Runs this same command line on the ranks, passes on requests to stop, and returns the job's exit
 * status. */
int mpirun_run(const arguments *args, const mpirun_job *job);

/* Whether this process is a rank that mpirun_run() started. */
bool mpirun_is_ours(void);

/* Call it once, early. Ties such a rank's life to mpirun's. Returns when the user gave the command,
 * by rf_now(). */
double mpirun_attach(void);

#endif
