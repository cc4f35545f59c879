/* mpirun's stdout passes through the launcher, because mpirun drops what it cannot write and still
 * succeeds. A terminal is left to mpirun, which tells the ranks its size. */
#ifndef RF_LAUNCH_STDOUT_PIPE_H
#define RF_LAUNCH_STDOUT_PIPE_H

#include <limits.h>
#include <poll.h>

#include "base/status.h"

typedef struct rf_stdout_pipe {
    int pipe;  /* does not block; -1 if there is none, or once it has ended */
    int error; /* errno of the first write that failed, after which all is dropped; or 0 */
    char held[PIPE_BUF]; /* a pipe that is ready takes so much without blocking */
    size_t n_held, n_written;
} rf_stdout_pipe;

/* Passes on some of what has arrived, without waiting. Yields whether any may be left. */
bool rf_stdout_pipe_pump(rf_stdout_pipe *p);

/* What to wait for before the next call. */
struct pollfd rf_stdout_pipe_awaits(const rf_stdout_pipe *p);

#endif
