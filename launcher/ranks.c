#include "ranks.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "mpirun.h"
#include "stop.h"
#include "train/cluster_config.h"
#include "transport/startup.h"

#define BYSTANDER_SECONDS 5.0

/* ---- One rank ---- */

void abort_on_failure(rf_cluster *cluster, rf_status status, int exit_status)
{
    if (status == RF_OK)
        return;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, status);
    if (status == RF_ERR_ABORTED) { /* let the rank that knows the cause speak first */
        for (double until = rf_now() + BYSTANDER_SECONDS; rf_now() < until;)
            rf_sleep(until - rf_now());
    }
    bool fault = status == RF_ERR_ABORTED || status == RF_ERR_NETWORK || status == RF_ERR_TIMEOUT;
    rf_cluster_abort(cluster, fault ? EXIT_FAILURE : exit_status, failure.message);
}

/* Streamed data keeps each of its files open. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int be_a_rank(const arguments *args, const rank_program *program, const rf_config *config,
                     double launched_at)
{
    if (program->run_everywhere)
        return program->run_everywhere(args, config);
    rf_cluster *cluster = NULL;
    rf_status status = RF_OK;
    const rf_cluster_options options = rf_config_cluster_options(config);
    if (status == RF_OK)
        status = rf_cluster_open(&options, &cluster);
    abort_on_failure(cluster, status, EXIT_FAILURE);

    allow_many_files();
    stop_forward_to(cluster);
    int exit_status = rf_cluster_is_worker(cluster)
                          ? program->work(args, config, cluster, launched_at)
                          : EXIT_SUCCESS;
    status = rf_cluster_close(cluster);
    stop_forward_to(NULL);
    abort_on_failure(NULL, status, EXIT_FAILURE);
    return exit_status;
}

/* ---- Under mpirun or srun ---- */

static rf_status fit_to_ranks(const arguments *args, int ranks, rf_config *config)
{
    if (!mpirun_is_ours() && (flag_value(args, "--hostfile") || args->n_mpirun_words))
        return rf_error(RF_ERR_ARGUMENT,
                        "the ranks are already started, so give %s to mpirun itself",
                        flag_value(args, "--hostfile") ? "--hostfile" : "what follows --");
    if (config->servers >= ranks)
        return rf_error(RF_ERR_ARGUMENT,
                        "too many servers: %d of %d ranks leaves no worker; start more ranks, or "
                        "use a smaller --ps or --ps colocated",
                        config->servers, ranks);
    int workers = ranks - config->servers;
    if (flag_value(args, "--workers") && config->workers != workers)
        return rf_error(RF_ERR_ARGUMENT,
                        "--workers %d contradicts mpirun: of its %d ranks, the servers leave %d",
                        config->workers, ranks, workers);
    return rf_config_set_workers(config, workers);
}

static int join_ranks(const arguments *args, const rank_program *program, rf_config *config,
                      rf_status loaded, double launched_at)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, loaded);
    int rank = 0, ranks = 1;
    abort_on_failure(NULL, rf_mpi_start(&rank, &ranks), EXIT_FAILURE);
    if (loaded == RF_OK)
        rf_failure_keep(&failure, fit_to_ranks(args, ranks, config));

    int exit_status = EXIT_BAD_INPUT;
    if (rf_mpi_agree(rf_failure_raise(&failure)) == RF_OK)
        exit_status = be_a_rank(args, program, config, launched_at);
    else if (rank == 0)
        rf_report("%s", rf_error_message());
    rf_mpi_finish();
    return exit_status;
}

/* ---- By ourselves ---- */

static int start_ranks(const arguments *args, const rank_program *program, const rf_config *config,
                       double launched_at)
{
    if (flag_value(args, "--hostfile") && access(flag_value(args, "--hostfile"), R_OK) != 0) {
        (void)rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s",
                             flag_value(args, "--hostfile"));
        return refuse();
    }
    int ranks = config->workers + config->servers;
    if (ranks == 1 && !flag_value(args, "--hostfile") && !args->n_mpirun_words)
        return be_a_rank(args, program, config, launched_at);
    bool by_host = program->one_rank_per_host && flag_value(args, "--hostfile");
    const mpirun_job job = { .ranks = by_host && !flag_value(args, "--workers") ? 0 : ranks,
                             .threads = config->threads,
                             .by_host = by_host };
    return mpirun_run(args, &job);
}

int run_on_ranks(const arguments *args, const rank_program *program)
{
    double launched_at = mpirun_attach();
    rf_config config;
    rf_status status = program->load(args, &config);
    int exit_status;
    if (rf_mpi_launched())
        exit_status = join_ranks(args, program, &config, status, launched_at);
    else
        exit_status = status == RF_OK ? start_ranks(args, program, &config, launched_at) : refuse();
    rf_config_release(&config);
    return exit_status;
}
