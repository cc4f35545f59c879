/* rankflow train: starts the ranks, or is one of them. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "mpirun.h"
#include "stop.h"
#include "train/trainer.h"
#include "transport/startup.h"

#define BYSTANDER_SECONDS 5.0

/* runs/NAME for the config NAME.yaml, unless --out says otherwise. */
static rf_status find_run_folder(const arguments *args, rf_path *out)
{
    if (args->out)
        return rf_path_format(out, "%s", args->out);
    const char *slash = strrchr(args->operand, '/'), *name = slash ? slash + 1 : args->operand;
    const char *dot = strrchr(name + strspn(name, "."), '.');
    return rf_path_format(out, "runs/%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

/* ---- The result ---- */

static void print_result(const rf_setting *summary, rf_outcome outcome, const char *folder)
{
    static const char *const verbs[] = {
        [RF_RUN_UNFINISHED] = "Saved and stopped",
        [RF_RUN_FINISHED] = "Finished",
        [RF_RUN_WAS_FINISHED] = "Already finished",
    };
    printf("%s at step %s", verbs[outcome], rf_setting_get(summary, "global_step")->text);
    const rf_setting *scores = rf_setting_get(summary, "metrics");
    const char *separator = ": ";
    for (const rf_setting *score = scores ? scores->first : NULL; score; score = score->next) {
        if (score->key && score->kind == RF_SETTING_SCALAR) {
            fputs(separator, stdout);
            rf_write_plain_text(stdout, score->key);
            printf(" %#.4g", strtod(score->text, NULL));
            separator = ", ";
        }
    }
    fputs("\nResults are in ", stdout);
    rf_write_plain_text(stdout, folder);
    if (outcome == RF_RUN_UNFINISHED)
        fputs("; run the same command to go on", stdout);
    if (outcome == RF_RUN_WAS_FINISHED)
        fputs("; to train further, raise train.epochs or train.steps", stdout);
    fputc('\n', stdout);
}

/* From summary.json, so that it is the same whichever launch finished the run. */
static rf_status report(const arguments *args, rf_outcome outcome, const char *folder)
{
    rf_pool pool = { 0 };
    const char *text = NULL;
    rf_setting *summary = NULL;
    rf_status status = rf_run_folder_read_summary(folder, &pool, &text, &summary);
    if (status == RF_OK && args->json)
        fputs(text, stdout);
    else if (status == RF_OK)
        print_result(summary, outcome, folder);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    rf_pool_release(&pool);
    return status;
}

/* ---- One rank ---- */

static void abort_on_failure(rf_cluster *cluster, rf_status status, int exit_status)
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

static int work(const arguments *args, const rf_config *config, rf_cluster *cluster,
                double launched_at)
{
    rf_path folder;
    abort_on_failure(cluster, find_run_folder(args, &folder), EXIT_BAD_INPUT);
    rf_trainer trainer;
    abort_on_failure(cluster, rf_trainer_open(config, cluster, folder.text, launched_at, &trainer),
                     EXIT_BAD_INPUT);
    abort_on_failure(cluster, rf_trainer_run(&trainer), EXIT_FAILURE);
    if (rf_cluster_rank(cluster) == 0)
        abort_on_failure(cluster, report(args, trainer.outcome, folder.text), EXIT_FAILURE);
    int exit_status = trainer.outcome == RF_RUN_UNFINISHED ? EXIT_STOPPED : EXIT_SUCCESS;
    rf_trainer_close(&trainer);
    return exit_status;
}

static int be_a_rank(const arguments *args, const rf_config *config, double launched_at)
{
    rf_cluster *cluster = NULL;
    rf_status status = rf_team_register_ops();
    if (status == RF_OK)
        status = rf_cluster_open(RF_OPTIONS(rf_cluster_options, .workers = config->workers,
                                            .threads = config->threads, .timeout = config->timeout,
                                            .transport = config->transport),
                                 &cluster);
    abort_on_failure(cluster, status, EXIT_FAILURE);

    stop_forward_to(cluster);
    int exit_status =
        rf_cluster_is_worker(cluster) ? work(args, config, cluster, launched_at) : EXIT_SUCCESS;
    status = rf_cluster_close(cluster);
    stop_forward_to(NULL);
    abort_on_failure(NULL, status, EXIT_FAILURE);
    return exit_status;
}

/* ---- Under mpirun or srun ---- */

static rf_status fit_to_ranks(const arguments *args, int ranks, rf_config *config)
{
    if (!mpirun_is_ours() && (args->hostfile || args->n_mpirun_words))
        return rf_error(RF_ERR_ARGUMENT,
                        "the ranks are already started, so give %s to mpirun itself",
                        args->hostfile ? "--hostfile" : "what follows --");
    if (config->servers >= ranks)
        return rf_error(RF_ERR_ARGUMENT,
                        "too many servers: %d of %d ranks leaves no worker; start more ranks, or "
                        "use a smaller --ps or --ps colocated",
                        config->servers, ranks);
    int workers = ranks - config->servers;
    if (args->workers && config->workers != workers)
        return rf_error(RF_ERR_ARGUMENT,
                        "--workers %d contradicts mpirun: of its %d ranks, the servers leave %d",
                        config->workers, ranks, workers);
    return rf_config_set_workers(config, workers);
}

static int join_ranks(const arguments *args, rf_config *config, rf_status loaded,
                      double launched_at)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, loaded);
    int rank = 0, ranks = 1;
    abort_on_failure(NULL, rf_mpi_start(&rank, &ranks), EXIT_FAILURE);
    if (loaded == RF_OK)
        rf_failure_keep(&failure, fit_to_ranks(args, ranks, config));

    int exit_status = EXIT_BAD_INPUT;
    if (rf_mpi_agree(rf_failure_raise(&failure)) == RF_OK)
        exit_status = be_a_rank(args, config, launched_at);
    else if (rank == 0)
        rf_report("%s", rf_error_message());
    rf_mpi_finish();
    return exit_status;
}

/* ---- By ourselves ---- */

static int start_ranks(const arguments *args, const rf_config *config, double launched_at)
{
    if (args->hostfile && access(args->hostfile, R_OK) != 0) {
        (void)rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", args->hostfile);
        return refuse();
    }
    int ranks = config->workers + config->servers;
    if (ranks == 1 && !args->hostfile && !args->n_mpirun_words)
        return be_a_rank(args, config, launched_at);
    return mpirun_run(args, ranks, config->threads);
}

int command_train(const arguments *args)
{
    stop_catch_signals();
    double launched_at = mpirun_attach();
    rf_config config;
    rf_status status = load_config(args, &config);
    int exit_status;
    if (rf_mpi_launched())
        exit_status = join_ranks(args, &config, status, launched_at);
    else
        exit_status = status == RF_OK ? start_ranks(args, &config, launched_at) : refuse();
    rf_config_release(&config);
    return exit_status;
}
