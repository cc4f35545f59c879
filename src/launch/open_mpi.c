/* Open MPI's mpirun, which is ORTE's in version 4 and PRRTE's from 5 on. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "launch/mpirun_dialect.h"
#include "transport/mpi/startup.h"

static bool is_prrte(void)
{
    return rf_open_mpi_version() >= 5;
}

/* ---- Starting it ---- */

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

static void suggest_parameters(const rf_mpirun_job *job)
{
    suggest("OMPI_MCA_odls_base_sigkill_timeout", "0"); /* ends a job 2 s sooner */
    /* Version 5 aborts the job when a peer's socket closes, which would silence the monitor that is
     * about to name that peer. */
    if (is_prrte())
        suggest("OMPI_MCA_opal_abort_delay", "2");
    if (rf_mpirun_may_use_other_hosts(job))
        return;
    suggest("OMPI_MCA_pml", "ob1");                                 /* no probing for fabrics */
    suggest("OMPI_MCA_btl", is_prrte() ? "self,sm" : "self,vader"); /* and no ports on the ranks */
    suggest("OMPI_MCA_plm_rsh_agent", "false"); /* never run, but mpirun insists on finding one */
    if (!job->n_mpirun_words)                   /* which might place ranks by their devices */
        suggest("HWLOC_COMPONENTS", "-pci,-linuxio"); /* spares each process a scan of the bus */
}

static const char **add_options(const rf_mpirun_job *job, const char **words)
{
    suggest_parameters(job);
    if (job->by_host && !rf_mpirun_was_given(job, "map-by") && !rf_mpirun_was_given(job, "-N") &&
        !rf_mpirun_was_given(job, "pernode")) {
        *words++ = "--map-by";
        *words++ = job->ranks ? "node" : "ppr:1:node";
    }
    if (geteuid() == 0 && !rf_mpirun_was_given(job, "allow-run-as-root"))
        *words++ = "--allow-run-as-root";
    if (!rf_mpirun_was_given(job, "oversubscribe"))
        *words++ = "--oversubscribe";
    /* A small job's ranks would be pinned to one core each, whatever their threads. */
    if (!rf_mpirun_was_given(job, "bind") && !getenv("OMPI_MCA_hwloc_base_binding_policy") &&
        !getenv("PRTE_MCA_hwloc_default_binding_policy")) {
        *words++ = "--bind-to";
        *words++ = "none";
    }
    if (is_prrte() &&
        !rf_mpirun_was_given(job, "output")) { /* or it would hold the progress bar back */
        *words++ = "--output";
        *words++ = ":raw";
    }
    return words;
}

static const char **add_variable(const char *name, const char **words)
{
    *words++ = "-x";
    *words++ = name;
    return words;
}

/* ---- How it ends ---- */

static int signal_in(int exit_status)
{
    return exit_status > 128 && exit_status - 128 <= SIGSYS ? exit_status - 128 : 0;
}

/* Version 5 folds Jenkins's one-at-a-time hash of the namespace, "NAME@N", and puts N after it. */
static uint32_t number_of_namespace(const char *name)
{
    uint32_t hash = 0;
    for (; *name && *name != '@'; name++) {
        hash = (hash + (unsigned char)*name) * 1025;
        hash ^= hash >> 6;
    }
    hash *= 9;
    hash = (hash ^ hash >> 11) * 32769;
    return (hash >> 16 ^ hash) << 16 | (*name ? (uint32_t)strtoul(name + 1, NULL, 10) : 0);
}

/* 0 in the launcher, since only the ranks are told. */
static uint32_t job_number(void)
{
    const char *text = getenv(is_prrte() ? "PMIX_NAMESPACE" : "OMPI_MCA_ess_base_jobid");
    if (!text)
        return 0;
    return is_prrte() ? number_of_namespace(text) : (uint32_t)strtoul(text, NULL, 10);
}

static void remove_segments(uint32_t job)
{
    rf_path pattern;
    glob_t found;
    if (rf_path_format(&pattern, "/dev/shm/%s_segment.*.%u.%x.*", is_prrte() ? "sm" : "vader",
                       geteuid(), job) != RF_OK ||
        glob(pattern.text, GLOB_NOSORT, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        (void)rf_path_remove(found.gl_pathv[i]);
    globfree(&found);
}

static rf_status find_session_folder(pid_t mpirun, rf_path *out)
{
    const char *temporary = getenv("TMPDIR");
    temporary = temporary ? temporary : "/tmp";
    if (is_prrte()) { /* mpirun's own, or else that of its daemon on another host */
        RF_TRY(rf_path_format(out, "%s/ompi.%d", temporary, (int)mpirun));
        return rf_path_exists(out->text)
                   ? RF_OK
                   : rf_path_format(out, "%s/prted.%d", temporary, (int)mpirun);
    }
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    host[strcspn(host, ".")] = '\0';
    return rf_path_format(out, "%s/ompi.%s.%u/pid.%d", temporary, host, geteuid(), (int)mpirun);
}

static void remove_files(pid_t mpirun)
{
    uint32_t job = job_number();
    if (job)
        remove_segments(job);
    rf_path folder;
    if (find_session_folder(mpirun, &folder) == RF_OK)
        (void)rf_path_remove(folder.text);
}

const mpirun_dialect rf_open_mpi_dialect = {
    .programs = { "mpirun" },
    .how_to_install = "`apt install openmpi-bin` or `conda install -c conda-forge openmpi`",
    .hostfile_option = "--hostfile",
    .ending_signal = SIGTERM,
    .add_options = add_options,
    .add_variable = add_variable,
    .signal_in = signal_in,
    .remove_files = remove_files,
};
