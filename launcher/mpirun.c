#include "mpirun.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/terminal.h"
#include "base/threads.h"
#include "stop.h"

#define LAUNCH_TIME "RANKFLOW_LAUNCH_TIME" /* by the wall clock, which hosts share */
#define OUR_WORDS 24                       /* room for what we add to mpirun's command line */

static double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool mpirun_is_ours(void)
{
    return getenv(LAUNCH_TIME) != NULL;
}

double mpirun_attach(void)
{
    const char *launch_time = getenv(LAUNCH_TIME);
    if (!launch_time)
        return rf_now();
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* or a stopped rank would outlive a killed mpirun */
    double elapsed = wall_clock() - strtod(launch_time, NULL);
    return rf_now() - RF_MAX(elapsed, 0);
}

/* ---- mpirun's settings ---- */

static bool user_gave(const arguments *args, const char *part_of_a_word)
{
    for (size_t i = 0; i < args->n_mpirun_words; i++)
        if (strstr(args->mpirun_words[i], part_of_a_word))
            return true;
    return false;
}

/* Open MPI also takes hosts from a batch system's allocation. */
static bool may_use_other_hosts(const arguments *args)
{
    static const char *const variables[] = { "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                             "PE_HOSTFILE", "OMPI_MCA_orte_default_hostfile" };
    static const char *const words[] = { "host", "-H", "machinefile", "rankfile", "-rf" };
    bool may = flag_value(args, "--hostfile") != NULL;
    for (size_t i = 0; i < RF_LENGTH(variables); i++)
        may |= getenv(variables[i]) != NULL;
    for (size_t i = 0; i < RF_LENGTH(words); i++)
        may |= user_gave(args, words[i]);
    return may;
}

/* Ours go in the environment, where they yield to the user's variables and arguments. They would
 * win over the user's file, so with such a file we set none. */
static void suggest(const char *variable, const char *value)
{
    const char *home = getenv("HOME");
    rf_path file;
    if (!home || rf_path_format(&file, "%s/.openmpi/mca-params.conf", home) != RF_OK ||
        !rf_path_exists(file.text))
        setenv(variable, value, 0);
}

static void set_environment(const arguments *args, int ranks, int threads)
{
    char now[32];
    snprintf(now, sizeof now, "%.6f", wall_clock());
    setenv(LAUNCH_TIME, now, 1);
    rf_terminal_export();
    setenv("OPENBLAS_NUM_THREADS", "1", 0);             /* it runs inside our own threads */
    suggest("OMPI_MCA_odls_base_sigkill_timeout", "0"); /* ends a job 2 s sooner */
    if (may_use_other_hosts(args))
        return;

    if (ranks * RF_MAX(threads, 1) > rf_core_count())
        setenv("OMP_WAIT_POLICY", "passive", 0);
    suggest("OMPI_MCA_pml", "ob1");             /* no probing for fabrics */
    suggest("OMPI_MCA_btl", "self,vader");      /* and no ports on the ranks */
    suggest("OMPI_MCA_plm_rsh_agent", "false"); /* never run, but mpirun insists on finding one */
    if (!args->n_mpirun_words) /* otherwise, its banners may be about the user's arguments */
        suggest("OMPI_MCA_orte_execute_quiet", "1");
}

/* Fills `words`, which ends up with a NULL after the last. */
static void compose(const arguments *args, const mpirun_job *job, const char *ranks,
                    const char *program, const char **words)
{
    *words++ = "mpirun";
    if (job->ranks) {
        *words++ = "-n";
        *words++ = ranks;
    }
    if (job->by_host && !user_gave(args, "map-by") && !user_gave(args, "-N") &&
        !user_gave(args, "pernode")) {
        *words++ = "--map-by";
        *words++ = job->ranks ? "node" : "ppr:1:node";
    }
    if (geteuid() == 0 && !user_gave(args, "allow-run-as-root"))
        *words++ = "--allow-run-as-root";
    if (!user_gave(args, "oversubscribe"))
        *words++ = "--oversubscribe";
    /* A small job's ranks would be pinned to one core each, whatever their threads. */
    if (!user_gave(args, "bind") && !getenv("OMPI_MCA_hwloc_base_binding_policy")) {
        *words++ = "--bind-to";
        *words++ = "none";
    }
    if (flag_value(args, "--hostfile")) {
        *words++ = "--hostfile";
        *words++ = flag_value(args, "--hostfile");
    }
    static const char *const exported[] = { LAUNCH_TIME, RF_TERMINAL_VARIABLE,
                                            "OPENBLAS_NUM_THREADS" };
    for (size_t i = 0; i < RF_LENGTH(exported); i++) {
        *words++ = "-x";
        *words++ = exported[i];
    }
    for (size_t i = 0; i < args->n_mpirun_words; i++)
        *words++ = args->mpirun_words[i];
    *words++ = program;
    for (size_t i = 0; i < args->n_words; i++)
        *words++ = args->words[i];
    *words = NULL;
}

/* ---- Running it ---- */

/* In a group of its own, mpirun does not see Ctrl-C, on which it would kill the ranks unsaved. */
__attribute__((noreturn)) static void become_mpirun(const char **words, pid_t launcher)
{
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != launcher)
        _exit(EXIT_FAILURE);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGTTOU, SIG_IGN); /* it writes to the terminal from outside the foreground group */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);

    execvp(words[0], (char *const *)words);
    rf_report("cannot start mpirun (%s), which a job of several ranks needs; install it with "
              "`apt install openmpi-bin` or `conda install -c conda-forge openmpi`",
              strerror(errno));
    _exit(EXIT_BAD_INPUT);
}

/* mpirun passes on a rank's exit status, or 128 plus the signal that killed it. */
static int interpret(int wait_status, bool stopping)
{
    bool own_death = WIFSIGNALED(wait_status);
    int status = own_death ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    if (status == EXIT_SUCCESS || status == EXIT_FAILURE || status == EXIT_BAD_INPUT ||
        status == EXIT_STOPPED)
        return status;
    if (stopping && status == 128 + SIGUSR1) {
        rf_report("stopped while the ranks were starting");
        return EXIT_STOPPED;
    }
    if (status > 128 && status - 128 < NSIG)
        rf_report("%s was killed by signal %d (%s); run the same command to resume from the "
                  "latest checkpoint",
                  own_death ? "mpirun" : "a rank", status - 128, strsignal(status - 128));
    else
        rf_report("mpirun failed with status %d", status);
    return EXIT_FAILURE;
}

static int supervise(pid_t mpirun, const sigset_t *signals)
{
    bool stopping = stop_was_requested(), interrupted = false, killing = false;
    for (;;) {
        int wait_status = 0;
        pid_t ended = waitpid(mpirun, &wait_status, WNOHANG);
        if (ended != 0)
            return ended < 0 || killing ? EXIT_FAILURE : interpret(wait_status, stopping);
        /* mpirun passes this on. It loses one that comes before the ranks exist, so we repeat it.
         */
        if (stopping && !killing)
            kill(mpirun, SIGUSR1);

        int received = sigtimedwait(signals, NULL, &(struct timespec){ .tv_sec = 1 });
        if (received == SIGINT && interrupted && !killing) {
            killing = true;
            rf_report(STOP_AT_ONCE_MESSAGE);
            kill(mpirun, SIGTERM);
        }
        interrupted |= received == SIGINT;
        stopping |= received > 0 && received != SIGCHLD;
    }
}

int mpirun_run(const arguments *args, const mpirun_job *job)
{
    rf_path program = { "" };
    if (readlink("/proc/self/exe", program.text, sizeof program.text - 1) < 0) {
        rf_report("cannot find this program's own file: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    const char **words = rf_alloc(OUR_WORDS + args->n_mpirun_words + args->n_words, sizeof *words);
    if (!words) {
        rf_report("%s", rf_error_message());
        return EXIT_FAILURE;
    }
    char count[16];
    snprintf(count, sizeof count, "%d", job->ranks);
    compose(args, job, count, program.text, words);
    set_environment(args, job->ranks, job->threads);

    sigset_t signals = stop_signals();
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would discard the exit status */
    sigprocmask(SIG_BLOCK, &signals, NULL);
    pid_t launcher = getpid(), mpirun = fork();
    if (mpirun == 0)
        become_mpirun(words, launcher);
    if (mpirun < 0)
        rf_report("cannot start mpirun: %s", strerror(errno));
    free(words);
    return mpirun < 0 ? EXIT_FAILURE : supervise(mpirun, &signals);
}
