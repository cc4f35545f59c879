/* Starting a job's ranks with Open MPI's mpirun, and standing by until they end. */
#ifndef RF_LAUNCHER_MPIRUN_H
#define RF_LAUNCHER_MPIRUN_H

#include "command.h"

/* Runs this same command line on `ranks` ranks, passes on requests to stop, and returns the job's
 * exit status. `threads` is per rank, or 0 for the default. */
int mpirun_run(const arguments *args, int ranks, int threads);

/* Whether this process is a rank that mpirun_run() started. */
bool mpirun_is_ours(void);

/* Call it once, early. Ties such a rank's life to mpirun's. Returns when the user gave the command,
 * by rf_now(). */
double mpirun_attach(void);

#endif
