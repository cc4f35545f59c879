#include "launch/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "launch/child.h"
#include "launch/signals.h"
#include "launch/stderr_pipe.h"
#include "launch/stdout_pipe.h"

/* All in seconds. After a fault, mpirun waits for ever for a host that is out of reach. */
#define PATIENCE_AFTER_FAULT 3.0
#define PATIENCE_AFTER_END 15.0
#define PATIENCE_WITH_ORPHANS 1.0
#define STOP_REPEAT 2.0
#define LONGEST_PAUSE 30
#define TICK 0.25

typedef struct {
    const rf_mpirun_job *job;
    double timeout, began_at;
    int signals; /* a signalfd */
    bool is_stopping, ranks_were_told, was_interrupted, has_ever_started;
    int fatal_signal; /* that ends the job without a save; 0 until there is one */
    rf_stdout_pipe output;
} supervisor;

/* One run of mpirun. */
typedef struct {
    child mpirun;
    rf_stderr_pipe errors;
    double deadline;  /* at which we kill mpirun */
    double remind_at; /* of the request to stop */
} attempt;

/* ---- Signals ---- */

/* Waits for a signal, for output to pass on, for `other` to be readable unless it is -1, or for the
 * time to pass. */
static void listen_for(supervisor *s, int other, double seconds)
{
    struct pollfd sources[] = { { s->signals, POLLIN, 0 },
                                { other, POLLIN, 0 },
                                rf_stdout_pipe_awaits(&s->output) };
    poll(sources, RF_LENGTH(sources), (int)ceil(1e3 * fmax(seconds, 0)));
    for (struct signalfd_siginfo info; read(s->signals, &info, sizeof info) > 0;) {
        int number = (int)info.ssi_signo;
        if (number == SIGCHLD || s->fatal_signal)
            continue;
        if (!rf_stop_is_caught() || (number == SIGINT && s->was_interrupted))
            s->fatal_signal = number;
        s->was_interrupted |= number == SIGINT;
        s->is_stopping = true;
    }
    s->is_stopping |= rf_stop_was_requested(); /* before we blocked it, or on a library's thread */
}

/* mpirun passes SIGUSR1 on. But that kills a rank that has only just started, and is lost on one
 * that has not, so we wait for the ranks' sign. It is missing if the user has redirected stderr. */
static void pass_on_stop(supervisor *s, attempt *a)
{
    if (s->ranks_were_told)
        return;
    if (a->remind_at == RF_NEVER)
        a->remind_at = rf_now() + STOP_REPEAT;
    if (!a->errors.has_started && rf_now() < a->remind_at)
        return;
    kill(a->mpirun.pid, SIGUSR1);
    s->ranks_were_told = a->errors.has_started;
    a->remind_at = RF_NEVER;
}

/* ---- One attempt ---- */

/* Gives mpirun's end, and ours, which does not block. */
static rf_status make_pipe(int *theirs, int *ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot make a pipe");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *ours = ends[0];
    *theirs = ends[1];
    return RF_OK;
}

static rf_status start(supervisor *s, attempt *a)
{
    *a = (attempt){ .deadline = RF_NEVER, .remind_at = RF_NEVER };
    int errors = -1, results = -1;
    RF_TRY(make_pipe(&errors, &a->errors.pipe));
    if (!isatty(STDOUT_FILENO))
        RF_TRY(make_pipe(&results, &s->output.pipe));
    rf_status status = rf_child_fork(&a->mpirun, rf_mpirun_ending_signal());
    if (a->mpirun.pid == 0) {
        if (results >= 0)
            dup2(results, STDOUT_FILENO);
        rf_mpirun_exec(s->job, rf_now() - s->began_at, errors);
    }
    close(errors);
    if (results >= 0)
        close(results);
    return status;
}

static void give_verdict(attempt *a, int exit_status)
{
    a->errors.verdict = exit_status;
    kill(a->mpirun.pid, SIGCONT);
    kill(a->mpirun.pid, rf_mpirun_ending_signal());
    a->deadline = rf_now() + PATIENCE_AFTER_FAULT;
}

static void steer(supervisor *s, attempt *a)
{
    int verdict = a->errors.verdict;
    if (verdict) {
        bool hurries = verdict == EXIT_FAULT || s->fatal_signal;
        a->deadline =
            fmin(a->deadline, rf_now() + (hurries ? PATIENCE_AFTER_FAULT : PATIENCE_AFTER_END));
        if (rf_now() > a->deadline)
            kill(a->mpirun.pid, SIGKILL);
    } else if (s->fatal_signal) {
        if (rf_stop_is_caught())
            rf_report(STOP_AT_ONCE_MESSAGE);
        give_verdict(a, EXIT_FAULT);
    } else if (a->mpirun.frozen_for > s->timeout) {
        rf_report("mpirun has been frozen for %g s", s->timeout);
        give_verdict(a, EXIT_FAULT);
    } else if (s->output.error && !rf_stop_is_caught()) { /* it has nothing to save */
        give_verdict(a, EXIT_FAILURE);
    } else if (s->is_stopping) {
        pass_on_stop(s, a);
    }
}

/* mpirun's children come to us when it dies. Only a killed one leaves any that would stay. */
static void kill_orphans(void)
{
    FILE *list = fopen("/proc/thread-self/children", "re");
    for (char word[16]; list && fscanf(list, "%15s", word) == 1;)
        kill((pid_t)strtol(word, NULL, 10), SIGKILL);
    if (list)
        fclose(list);
}

/* So that the ranks of this host are gone, with their locks, before we exit or start again. */
static void await_orphans(supervisor *s)
{
    for (double until = rf_now() + PATIENCE_WITH_ORPHANS; rf_now() < until;) {
        pid_t ended = waitpid(-1, NULL, WNOHANG);
        if (ended < 0)
            return;
        rf_stdout_pipe_pump(&s->output);
        if (ended == 0)
            listen_for(s, -1, until - rf_now());
    }
}

/* The reader may take its time, as a pager does, but a signal ends the wait. */
static void finish_output(supervisor *s)
{
    bool was_stopping = s->is_stopping;
    while (rf_stdout_pipe_pump(&s->output) && !s->output.error) {
        if (s->fatal_signal || s->is_stopping != was_stopping)
            s->output.error = EINTR;
        else
            listen_for(s, -1, TICK);
    }
    if (s->output.pipe >= 0)
        close(s->output.pipe);
    s->output = (rf_stdout_pipe){ .pipe = -1, .error = s->output.error };
}

static void clear_up(supervisor *s, attempt *a)
{
    if (a->mpirun.wait_status != 0)
        await_orphans(s);
    if (WIFSIGNALED(a->mpirun.wait_status)) {
        kill_orphans();
        rf_mpirun_remove_files(a->mpirun.pid);
    }
    rf_stderr_pipe_pump(&a->errors);
    if (a->errors.pipe >= 0)
        close(a->errors.pipe);
    finish_output(s);
}

/* For an end on which no monitor gave a verdict. mpirun has then said what it knows, and passes on
 * a process's exit status, or the signal that killed it. */
static int interpret(const supervisor *s, int how)
{
    int status = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
    if (status == EXIT_SUCCESS || status == EXIT_BAD_INPUT || status == EXIT_STOPPED ||
        status == EXIT_FAULT)
        return status;
    int fatal = WIFSIGNALED(how) ? WTERMSIG(how) : rf_mpirun_signal_in(status);
    if (s->is_stopping && fatal == SIGUSR1) {
        rf_report("stopped while the ranks were starting");
        return EXIT_STOPPED;
    }
    if (WIFSIGNALED(how))
        rf_report("mpirun was %s", rf_killed_by(fatal).text);
    else if (fatal && s->has_ever_started)
        rf_report("the rank that mpirun names above was %s", rf_killed_by(fatal).text);
    else if (status != EXIT_FAILURE || s->has_ever_started)
        rf_report("mpirun failed with status %d", status);
    /* A job that has never started is most likely badly described, and would fail again. */
    return s->has_ever_started || WIFSIGNALED(how) || fatal == SIGKILL ? EXIT_FAULT : EXIT_FAILURE;
}

static int run_once(supervisor *s)
{
    attempt a;
    if (start(s, &a) != RF_OK) {
        rf_report("%s", rf_error_message());
        return EXIT_FAILURE;
    }
    for (rf_child_poll(&a.mpirun); !a.mpirun.has_ended; rf_child_poll(&a.mpirun)) {
        rf_stderr_pipe_pump(&a.errors);
        rf_stdout_pipe_pump(&s->output);
        steer(s, &a);
        listen_for(s, a.errors.pipe, TICK);
    }
    clear_up(s, &a);
    s->has_ever_started |= a.errors.has_started;
    return a.errors.verdict ? a.errors.verdict : interpret(s, a.mpirun.wait_status);
}

/* ---- All attempts ---- */

/* The first restart is at once. Later ones give a host or a link more and more time to come back.
 */
static bool pause_before(supervisor *s, int restart)
{
    double until = rf_now() + RF_MIN(restart - 1, LONGEST_PAUSE);
    do
        listen_for(s, -1, s->is_stopping ? 0 : until - rf_now());
    while (!s->is_stopping && rf_now() < until);
    return !s->is_stopping;
}

/* A stop that comes between two attempts interrupts no save, and the job was to go on. So a batch
 * script should requeue it. */
static int run_attempts(supervisor *s, int restarts)
{
    int status = run_once(s);
    for (int done = 0; status == EXIT_FAULT && done < restarts && !s->ranks_were_told; done++) {
        if (!pause_before(s, done + 1)) {
            if (s->fatal_signal)
                break;
            rf_report("stopped before restart %d; run the same command to go on", done + 1);
            return EXIT_STOPPED;
        }
        rf_report("restart %d of %d, from the latest checkpoint", done + 1, restarts);
        status = run_once(s);
    }
    return status;
}

int rf_supervise(const rf_mpirun_job *job, double timeout, int restarts)
{
    sigset_t signals = rf_stop_signals();
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigset_t of_writing; /* which must not end us before the ranks */
    sigemptyset(&of_writing);
    sigaddset(&of_writing, SIGPIPE);
    sigaddset(&of_writing, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &of_writing, NULL);
    supervisor s = { job, timeout, rf_now(), .output.pipe = -1,
                     .signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC) };
    if (s.signals < 0) {
        (void)rf_error_errno(RF_ERR_IO, "cannot wait for signals");
        rf_report("%s", rf_error_message());
        return EXIT_FAILURE;
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int status = run_attempts(&s, restarts);
    close(s.signals);
    if (s.fatal_signal &&
        !rf_stop_is_caught()) { /* end as a shell expects of an interrupted command */
        sigprocmask(SIG_UNBLOCK, &signals, NULL);
        raise(s.fatal_signal);
    }
    sigprocmask(SIG_UNBLOCK, &of_writing, NULL); /* so a closed pipe ends us as it would one rank */
    if (s.output.error) {
        errno = s.output.error;
        (void)rf_error_errno(RF_ERR_IO, "cannot write to standard output");
        rf_report("%s", rf_error_message());
    }
    return status == EXIT_FAULT || (status == EXIT_SUCCESS && s.output.error) ? EXIT_FAILURE
                                                                              : status;
}
