/* Running any program on ranks: one that opens a cluster itself, in C or from Python. */
#ifndef RF_LAUNCH_PROGRAM_H
#define RF_LAUNCH_PROGRAM_H

#include "launch/mpirun.h"

/* Starts `job`, whose command line must lead each rank back here, and supervises it. On a rank it
 * runs `program`, which ends in a NULL, under a monitor. Returns the job's exit status. */
int rf_launch_program(const rf_mpirun_job *job, double timeout, char *const *program);

#endif
