#include "launch/program.h"

#include <stdio.h>
#include <unistd.h>

#include "base/open_files.h"
#include "launch/failure.h"
#include "launch/rank_monitor.h"
#include "launch/stderr_pipe.h"
#include "launch/supervisor.h"
#include "transport/mpi/startup.h"

/* Returns only on failure. */
static rf_status become_program(const rf_mpirun_job *job, double timeout, char *const *program)
{
    int rank = rf_mpi_launch_rank();
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    if (rf_mpirun_is_ours())
        rf_stderr_pipe_send_arrival(rank, host);
    if (rf_mpirun_is_ours() && rank == 0) /* we cannot see its MPI_Init */
        rf_stderr_pipe_send_started();

    rf_short_text name;
    snprintf(name.text, sizeof name.text, "rank %d on %.64s", rank, host);
    bool beats = rf_mpirun_is_ours() && job->hostfile && rank == 0;
    RF_TRY(rf_rank_monitor_start(name.text, timeout, "", beats));
    rf_rank_monitor_tell(RANK_IN_PROGRAM);
    execvp(program[0], program);
    return rf_error_errno(RF_ERR_IO, "cannot run %s", program[0]);
}

static int run_job(const rf_mpirun_job *job, double timeout, char *const *program)
{
    rf_mpirun_attach();
    rf_raise_open_file_limit();
    if (!rf_mpi_launched())
        return rf_supervise(job, (rf_supervision){ .timeout = timeout });
    int ranks = rf_mpi_launch_size();
    if (ranks && ranks != job->ranks) {
        (void)rf_error(RF_ERR_ARGUMENT, "the job needs %d ranks, but mpirun has started %d",
                       job->ranks, ranks);
        return rf_refuse();
    }
    (void)become_program(job, timeout, program);
    rf_report("%s", rf_error_message());
    return EXIT_BAD_INPUT;
}

int rf_launch_program(const rf_launch_request *request)
{
    const char *hostfile = request->hostfile;
    if (hostfile && !rf_mpirun_is_ours() && access(hostfile, R_OK) != 0) {
        (void)rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", hostfile);
        return rf_refuse();
    }
    const rf_mpirun_job job = { .words = request->words,
                                .n_words = request->n_words,
                                .hostfile = hostfile,
                                .ranks = request->ranks };
    return run_job(&job, request->timeout > 0 ? request->timeout : RF_DEFAULT_TIMEOUT,
                   request->program);
}
