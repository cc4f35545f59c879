#include "launch/rank_monitor.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "launch/child.h"
#include "launch/mpirun.h"
#include "launch/signals.h"
#include "launch/stderr_pipe.h"
#include "transport/mpi/startup.h"

#define TICK 0.25 /* seconds between looks at a frozen rank, or at the clock */
#define BEATS_PER_TIMEOUT 8

#define DEFERENCE 0.5 /* seconds in which the monitor of a killed peer may speak first */

/* After the heartbeats' turn, and before that of blind waits. */
#define GRACE (RF_BLIND_GRACE / 2)

static _Atomic(rank_phase) *shared_phase;

typedef struct {
    child rank;
    pid_t parent;
    const char *name, *advice;
    double timeout;
    double beat_at; /* RF_NEVER if it sends no heartbeats */
} monitor;

void rf_rank_monitor_tell(rank_phase phase)
{
    *shared_phase = phase;
}

static int report_fault(const monitor *m, const char *fate)
{
    static const char *const moments[] = {
        [RANK_STARTING] = "while the job waited for it to start",
        [RANK_WORKING] = "while the job waited for its work",
        [RANK_FINISHING] = "while the job waited for it to finish",
        [RANK_DONE] = "as it was exiting",
        [RANK_IN_PROGRAM] = "while it ran the program",
    };
    rf_report("%s %s %s%s", m->name, fate, moments[*shared_phase], m->advice);
    return EXIT_FAULT;
}

static bool is_our_status(int status)
{
    return status == EXIT_SUCCESS || status == EXIT_FAILURE || status == EXIT_BAD_INPUT ||
           status == EXIT_STOPPED || status == EXIT_FAULT;
}

static int judge_end(const monitor *m)
{
    int how = m->rank.wait_status;
    if (WIFSIGNALED(how)) {
        char fate[256];
        snprintf(fate, sizeof fate, "was %s", rf_killed_by(WTERMSIG(how)).text);
        return report_fault(m, fate);
    }
    if (*shared_phase == RANK_IN_PROGRAM)
        return WEXITSTATUS(how);
    if (!is_our_status(WEXITSTATUS(how))) { /* as when Open MPI 5 finds a peer's socket closed */
        char fate[64];
        snprintf(fate, sizeof fate, "was ended by a library, with status %d,", WEXITSTATUS(how));
        rf_sleep(DEFERENCE);
        return report_fault(m, fate);
    }
    bool was_inside_mpi = *shared_phase == RANK_STARTING || *shared_phase == RANK_FINISHING;
    return was_inside_mpi && WEXITSTATUS(how) == EXIT_FAILURE ? EXIT_FAULT : WEXITSTATUS(how);
}

static void end_rank(const monitor *m)
{
    kill(m->rank.pid, SIGKILL);
    waitpid(m->rank.pid, NULL, 0);
}

static int watch(monitor *m, const sigset_t *signals)
{
    for (;;) {
        rf_child_poll(&m->rank);
        if (getppid() != m->parent) {
            if (!m->rank.has_ended)
                end_rank(m);
            rf_mpirun_remove_files(m->parent);
            _exit(EXIT_FAILURE);
        }
        if (m->rank.has_ended)
            return judge_end(m);
        if (m->rank.frozen_for > m->timeout + GRACE) {
            char fate[64];
            snprintf(fate, sizeof fate, "has been frozen for %g s", m->timeout + GRACE);
            end_rank(m);
            return report_fault(m, fate);
        }
        if (rf_now() >= m->beat_at) {
            rf_stderr_pipe_send_heartbeat();
            m->beat_at = rf_now() + m->timeout / BEATS_PER_TIMEOUT;
        }
        struct timespec patience = rf_timespec(TICK);
        bool ticks = m->rank.is_frozen || m->beat_at != RF_NEVER;
        int received = sigtimedwait(signals, NULL, ticks ? &patience : NULL);
        /* Never as SIGINT: the rank may have got that one too, and would count two. */
        if (received > 0 && received != SIGCHLD && received != SIGCONT)
            kill(m->rank.pid, SIGUSR1);
    }
}

/* A monitor that someone has stopped could not exit, and mpirun would wait for it. */
static void wake_monitor(void)
{
    kill(getppid(), SIGCONT);
}

rf_status rf_rank_monitor_start(const char *name, double timeout, const char *advice, bool beats)
{
    shared_phase =
        mmap(NULL, sizeof *shared_phase, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared_phase == MAP_FAILED)
        return rf_error_errno(RF_ERR_MEMORY, "cannot map a page");

    sigset_t signals = rf_stop_signals(), before;
    if (!rf_stop_is_caught())
        sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGCONT);
    sigprocmask(SIG_BLOCK, &signals, &before);
    monitor m = { .parent = getppid(),
                  .name = name,
                  .advice = advice,
                  .timeout = timeout,
                  .beat_at = beats ? 0 : RF_NEVER };
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* the one signal that a stopped process acts on and lives */
    rf_status status = rf_child_fork(&m.rank, SIGKILL);
    if (m.rank.pid <= 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        atexit(wake_monitor);
        return status;
    }

    prctl(PR_SET_NAME, "rankflow-keeper");
    int exit_status = watch(&m, &signals);
    if (exit_status != EXIT_SUCCESS && rf_mpirun_is_ours())
        rf_stderr_pipe_send_verdict(exit_status);
    else if (*shared_phase == RANK_IN_PROGRAM && rf_mpirun_is_ours() && rf_mpi_launch_rank() == 0)
        rf_stderr_pipe_send_finished();
    exit_status = exit_status == EXIT_FAULT ? rf_fault_exit_status() : exit_status;
    if (exit_status != EXIT_SUCCESS && *shared_phase != RANK_DONE)
        rf_mpirun_end_job(exit_status);
    _exit(exit_status);
}
