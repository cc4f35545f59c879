/* Hydra, the mpirun of MPICH and its descendants. Unasked, it runs as root, puts more ranks on a
 * host than it has cores, and binds none. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "launch/mpirun_dialect.h"
#include "transport/mpi/startup.h"

#define PATIENCE_MS 2000 /* for Hydra to act on an abort */

static const char **add_options(const rf_mpirun_job *job, const char **words)
{
    if (job->by_host && !rf_mpirun_was_given(job, "-ppn")) {
        *words++ = "-ppn";
        *words++ = "1";
    }
    return words;
}

static const char **add_variable(const char *name, const char **words)
{
    *words++ = "-genv";
    *words++ = name;
    *words++ = getenv(name);
    return words;
}

/* It exits with the signal's own number. 1 and 2 are far more likely to be a rank's status. */
static int signal_in(int exit_status)
{
    return exit_status > EXIT_BAD_INPUT && exit_status <= SIGSYS ? exit_status : 0;
}

/* If a process simply exits without MPI_Finalize, Hydra kills the others, prints a banner on
 * stdout, and returns their status rather than its. So this asks for the end as MPI_Abort does, in
 * the words of PMI 1, on the socket that the monitor shares with its rank. */
static void end_job(int exit_status)
{
    const char *descriptor = getenv("PMI_FD");
    if (!descriptor || !getenv("MPI_LOCALNRANKS")) /* only Hydra sets this; srun may set PMI_FD */
        return;
    struct pollfd hangup = { .fd = (int)strtol(descriptor, NULL, 10) };
    char request[64];
    snprintf(request, sizeof request, "cmd=abort exitcode=%d\n", exit_status);
    rf_mpi_await_output();
    if (send(hangup.fd, request, strlen(request), MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
        poll(&hangup, 1, PATIENCE_MS);
}

const mpirun_dialect rf_hydra_dialect = {
    .programs = { "mpiexec.hydra", "mpirun" }, /* on Debian, plain mpirun may be Open MPI's */
    .how_to_install = "`apt install mpich` or `conda install -c conda-forge mpich`",
    .hostfile_option = "-f",
    .ending_signal = SIGKILL, /* it passes SIGTERM on, and its proxies end the ranks if it dies */
    .add_options = add_options,
    .add_variable = add_variable,
    .signal_in = signal_in,
    .end_job = end_job,
};
