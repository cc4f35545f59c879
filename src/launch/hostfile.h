/* Reading a hostfile, for a job that is only imagined. Jobs that run leave that to mpirun. */
#ifndef RF_LAUNCH_HOSTFILE_H
#define RF_LAUNCH_HOSTFILE_H

#include "base/status.h"

/* How many hosts so many ranks would take. A line is "HOST slots=N" or "HOST:N", and without a
 * number it counts as one slot. A host that is listed again gets further slots. */
rf_status rf_hostfile_count_used(const char *path, int ranks, size_t *hosts);

#endif
