/* mpirun's stderr passes through the launcher. It is the one way from a rank on any host to the
 * launcher that needs no port of ours, so ranks also put signs in it, each a short line.
 *
 * The first rank to end badly gives the job's verdict, after its message. The launcher then drops
 * mpirun's banners, and what other ranks have to say about the same fault. */
#ifndef RF_LAUNCH_STDERR_PIPE_H
#define RF_LAUNCH_STDERR_PIPE_H

#include "launch/hosts/arrivals.h"

/* ---- On a rank that the launcher started ---- */

void rf_stderr_pipe_send_arrival(int rank, const char *host);
void rf_stderr_pipe_send_started(void); /* all ranks are past MPI_Init */
void rf_stderr_pipe_send_heartbeat(void);
void rf_stderr_pipe_send_finished(void); /* all ranks have done their work */
void rf_stderr_pipe_send_verdict(int exit_status);

/* ---- In the launcher ---- */

typedef struct rf_stderr_pipe {
    int pipe; /* does not block; -1 once it has ended */
    rf_arrivals arrivals;
    bool has_started, has_finished;
    double silent_for; /* seconds, which any sign sets to 0 */
    int verdict;       /* 0 until there is one */
    bool holds_sign;
    char held[4096]; /* not yet passed on */
    size_t n_held;
} rf_stderr_pipe;

/* Passes on all that has arrived. */
void rf_stderr_pipe_pump(rf_stderr_pipe *p);

#endif
