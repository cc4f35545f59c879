/* mpirun's stderr passes through the launcher. It is the one way from a rank on any host to the
 * launcher that needs no port of ours, so ranks also put signs in it: two bytes, and a newline
 * for an mpirun that passes on only whole lines.
 *
 * The first rank to end badly gives the job's verdict, after its message. The launcher then drops
 * mpirun's banners, and what other ranks have to say about the same fault. */
#ifndef RF_LAUNCH_STDERR_PIPE_H
#define RF_LAUNCH_STDERR_PIPE_H

#include "base/status.h"

/* ---- On a rank that the launcher started ---- */

void rf_stderr_pipe_send_started(void); /* all ranks are past MPI_Init */
void rf_stderr_pipe_send_verdict(int exit_status);

/* ---- In the launcher ---- */

typedef struct rf_stderr_pipe {
    int pipe; /* does not block; -1 once it has ended */
    bool has_started;
    int verdict;      /* 0 until there is one */
    int left_of_sign; /* bytes */
    char held[4096];  /* not yet passed on */
    size_t n_held;
} rf_stderr_pipe;

/* Passes on all that has arrived. */
void rf_stderr_pipe_pump(rf_stderr_pipe *p);

#endif
