/* Each process that mpirun or srun starts splits in two: the rank, and its parent, the monitor.
 *
 * Only a parent learns how a process died, or that it is stopped inside MPI_Init, where there are
 * no heartbeats. So the monitor names such a rank, from whatever host it is on. It makes no MPI
 * call, sleeps until something happens, and exits as the rank did. */
#ifndef RF_LAUNCH_RANK_MONITOR_H
#define RF_LAUNCH_RANK_MONITOR_H

#include "base/text.h"

typedef enum rank_phase {
    RANK_STARTING,
    RANK_WORKING,
    RANK_FINISHING,
    RANK_DONE,
    RANK_IN_PROGRAM, /* the user's, which tells us nothing more, and chooses its exit status */
} rank_phase;

/* Returns only in the rank. Call it before MPI or any thread starts. A message of the monitor's
 * starts with `name`, and ends with `advice`. With `beats`, it sends the launcher heartbeats: the
 * ranks' own tell of nothing if all of them are lost at once. */
rf_status rf_rank_monitor_start(const char *name, double timeout, const char *advice, bool beats);

void rf_rank_monitor_tell(rank_phase phase);

#endif
