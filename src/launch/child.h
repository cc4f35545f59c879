/* A child process that is watched until it ends, and that does not outlive its parent. */
#ifndef RF_LAUNCH_CHILD_H
#define RF_LAUNCH_CHILD_H

#include <signal.h>

#include "base/text.h"

typedef struct child {
    pid_t pid;
    bool has_ended, is_frozen;
    int wait_status;   /* once it has ended */
    double frozen_for; /* seconds, without those in which we were suspended too */
    double looked_at;
} child;

/* Like fork(), with the result in `pid`. The child gets `death_signal` when its parent dies. */
rf_status rf_child_fork(child *c, int death_signal);

/* Never waits. Call it on SIGCHLD, and a few times a second while the child is frozen. */
void rf_child_poll(child *c);

/* The seconds since *looked_at, which it renews, without those in which we were suspended. Call it
 * a few times a second. */
double rf_seconds_awake(double *looked_at);

/* "killed by signal 9 (Killed)". */
rf_short_text rf_killed_by(int signal_number);

#endif
