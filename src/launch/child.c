#include "launch/child.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define LONGEST_LOOK_AWAY 1.0 /* seconds */

rf_status rf_child_fork(child *c, int death_signal)
{
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard the exit status */
    fflush(NULL);
    pid_t parent = getpid();
    *c = (child){ .pid = fork() };
    if (c->pid < 0)
        return rf_error_errno(RF_ERR_MEMORY, "cannot start a process");
    if (c->pid == 0) {
        prctl(PR_SET_PDEATHSIG, death_signal);
        if (getppid() != parent)
            _exit(EXIT_FAILURE);
    }
    return RF_OK;
}

double rf_seconds_awake(double *looked_at)
{
    double before = *looked_at;
    *looked_at = rf_now();
    return fmin(*looked_at - before, LONGEST_LOOK_AWAY);
}

void rf_child_poll(child *c)
{
    double seconds = rf_seconds_awake(&c->looked_at);
    if (c->is_frozen)
        c->frozen_for += seconds;
    while (!c->has_ended &&
           waitpid(c->pid, &c->wait_status, WNOHANG | WUNTRACED | WCONTINUED) > 0) {
        c->has_ended = WIFEXITED(c->wait_status) || WIFSIGNALED(c->wait_status);
        c->is_frozen = WIFSTOPPED(c->wait_status);
        c->frozen_for = 0;
    }
}

rf_short_text rf_killed_by(int signal_number)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "killed by signal %d (%s)", signal_number,
             strsignal(signal_number));
    return out;
}
