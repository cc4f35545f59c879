/* rankflow launch. */
#include <unistd.h>

#include "flag_values.h"
#include "launch/program.h"
#include "transport/mpi/startup.h"

#define MAX_RANKS 1000000
#define MAX_TIMEOUT 1e9

static const flag launch_flags[] = {
    { "--ranks", "N", .summary = "how many to start (default: 1)" },
    { "--hostfile", "FILE", .summary = "the hosts, in mpirun's format" },
    { "--timeout", "SECONDS", .summary = "how long a rank may be frozen (default: 60)" },
    { 0 },
};

static rf_status read_job(const arguments *args, rf_mpirun_job *job, double *timeout)
{
    size_t ranks = 1;
    RF_TRY(flag_count(args, "--ranks", 1, MAX_RANKS, &ranks));
    RF_TRY(flag_number(args, "--timeout", 0.001, MAX_TIMEOUT, timeout));
    if (!args->n_mpirun_words)
        return rf_error(RF_ERR_ARGUMENT, "launch needs a program: rankflow launch -- PROGRAM");
    const char *hostfile = flag_value(args, "--hostfile");
    if (hostfile && !rf_mpirun_is_ours() && access(hostfile, R_OK) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", hostfile);
    /* The ranks get the whole command line, with the "--" and the program that follow our words. */
    *job = (rf_mpirun_job){ .words = args->words,
                            .n_words = args->n_words + 1 + args->n_mpirun_words,
                            .hostfile = hostfile,
                            .ranks = (int)ranks };
    return RF_OK;
}

static int run_launch(const arguments *args)
{
    rf_mpirun_job job = { 0 };
    double timeout = RF_DEFAULT_TIMEOUT;
    if (read_job(args, &job, &timeout) != RF_OK)
        return rf_refuse();
    return rf_launch_program(&job, timeout, args->mpirun_words);
}

const command launch_command = {
    .name = "launch",
    .summary = "Run a program of your own on ranks, and end them all if one fails",
    .run = run_launch,
    .flags = { launch_flags },
    .starts_ranks = true,
    .takes_program = true,
};
