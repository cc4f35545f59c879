#include "mpirun.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/terminal.h"
#include "base/threads.h"
#include "relay.h"

#define LAUNCH_TIME "RANKFLOW_LAUNCH_TIME" /* by the wall clock, which hosts share */
#define SPENT_TIME "RANKFLOW_SPENT_TIME"
#define OUR_WORDS 24 /* room for what we add to mpirun's command line */

static double wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* ---- On a rank ---- */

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

double mpirun_spent_seconds(void)
{
    const char *spent = getenv(SPENT_TIME);
    return spent ? strtod(spent, NULL) : 0;
}

int fault_exit_status(void)
{
    return mpirun_is_ours() ? EXIT_FAULT : EXIT_FAILURE;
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

static void export_seconds(const char *variable, double seconds)
{
    char text[32];
    snprintf(text, sizeof text, "%.6f", seconds);
    setenv(variable, text, 1);
}

static void set_environment(const arguments *args, const mpirun_job *job, double spent)
{
    export_seconds(LAUNCH_TIME, wall_clock());
    export_seconds(SPENT_TIME, spent);
    rf_terminal_export();
    setenv("OPENBLAS_NUM_THREADS", "1", 0);             /* it runs inside our own threads */
    suggest("OMPI_MCA_odls_base_sigkill_timeout", "0"); /* ends a job 2 s sooner */
    if (may_use_other_hosts(args))
        return;

    if (job->ranks * RF_MAX(job->threads, 1) > rf_core_count())
        setenv("OMP_WAIT_POLICY", "passive", 0);
    suggest("OMPI_MCA_pml", "ob1");             /* no probing for fabrics */
    suggest("OMPI_MCA_btl", "self,vader");      /* and no ports on the ranks */
    suggest("OMPI_MCA_plm_rsh_agent", "false"); /* never run, but mpirun insists on finding one */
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
    static const char *const exported[] = { LAUNCH_TIME, SPENT_TIME, RF_TERMINAL_VARIABLE,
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
static void detach(int errors)
{
    setpgid(0, 0);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGTTOU, SIG_IGN); /* it writes to the terminal from outside the foreground group */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    dup2(errors, STDERR_FILENO);
}

static rf_status try_exec(const arguments *args, const mpirun_job *job)
{
    rf_path program = { "" };
    if (readlink("/proc/self/exe", program.text, sizeof program.text - 1) < 0)
        return rf_error_errno(RF_ERR_IO, "cannot find this program's own file");
    const char **words = rf_alloc(OUR_WORDS + args->n_mpirun_words + args->n_words, sizeof *words);
    if (!words)
        return RF_ERR_MEMORY;
    char count[16];
    snprintf(count, sizeof count, "%d", job->ranks);
    compose(args, job, count, program.text, words);
    execvp(words[0], (char *const *)words);
    free(words);
    return rf_error(RF_ERR_NOT_FOUND,
                    "cannot start mpirun (%s), which several ranks or --restarts need; install it "
                    "with `apt install openmpi-bin` or `conda install -c conda-forge openmpi`",
                    strerror(errno));
}

void mpirun_exec(const arguments *args, const mpirun_job *job, double spent, int errors)
{
    set_environment(args, job, spent); /* while stderr is still the user's */
    detach(errors);
    (void)try_exec(args, job);
    rf_report("%s", rf_error_message());
    _exit(EXIT_BAD_INPUT);
}

/* ---- What it leaves ---- */

static void remove_matches(const char *pattern)
{
    glob_t found;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        (void)rf_path_remove(found.gl_pathv[i]);
    globfree(&found);
}

/* Open MPI 4's names. Only its ranks know the job's number. */
void mpirun_remove_files(pid_t mpirun)
{
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    const char *temporary = getenv("TMPDIR"), *job = getenv("OMPI_MCA_ess_base_jobid");
    unsigned user = geteuid();
    rf_path path;
    if (job && rf_path_format(&path, "/dev/shm/vader_segment.*.%u.%lx.*", user,
                              strtoul(job, NULL, 10)) == RF_OK)
        remove_matches(path.text);
    if (rf_path_format(&path, "%s/ompi.%s.%u/pid.%d", temporary ? temporary : "/tmp", host, user,
                       (int)mpirun) == RF_OK)
        (void)rf_path_remove(path.text);
}
