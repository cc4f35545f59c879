#include "tools/netbench/program.h"

#include <string.h>

#include "tools/doctor/connectivity.h"
#include "tools/netbench/report.h"
#include "train/config/cluster.h"
#include "train/state/output_path.h"
#include "transport/mpi/startup.h"

/* For each trial anew, since the plan depends on the transport. */
static void prepare_replay(rf_bench *b, const rf_carrier *carrier)
{
    free(b->script.moves.at);
    const rf_target target = rf_engine_target(carrier->engine);
    if (carrier->rank == 0) /* servers need not see the data */
        rf_abort_on_failure(carrier->cluster, rf_script_of_job(b->config, &target, &b->script),
                            EXIT_BAD_INPUT);
    rf_abort_on_failure(carrier->cluster, rf_traffic_share(carrier, &b->script), EXIT_FAILURE);
}

/* Returns only the failure of a transport that cannot be had, which all ranks share. */
static rf_status run_trial(rf_bench *b, int rank, const char *transport)
{
    rf_cluster_options options = rf_config_cluster_options(b->config);
    options.transport = transport;
    rf_carrier carrier;
    rf_status status = rf_carrier_open(&options, &carrier);
    if (status == RF_ERR_UNSUPPORTED)
        return status;
    rf_abort_on_failure(NULL, status, EXIT_FAILURE);
    if (b->kind == RF_BENCH_REPLAY)
        prepare_replay(b, &carrier);
    if (rank == 0)
        rf_report("measuring over %s", transport ? transport : RF_BASELINE_NAME);
    rf_abort_on_failure(carrier.cluster, rf_bench_run(b, &carrier, transport), EXIT_FAILURE);
    rf_abort_on_failure(NULL, rf_carrier_close(&carrier), EXIT_FAILURE);
    return RF_OK;
}

static rf_status run_trials(rf_bench *b, bool names_transport, int rank)
{
    bool is_named = names_transport || strcmp(b->config->transport, "auto") != 0;
    if (is_named)
        RF_TRY(run_trial(b, rank, b->config->transport));
    for (const char *const *name = rf_transport_names; !is_named && *name; name++) {
        if (run_trial(b, rank, *name) == RF_OK)
            continue;
        rf_absence absence = { *name, rf_pool_format(&b->pool, "%s", rf_error_message()) };
        bool kept = absence.reason && RF_PUSH(b->absences, absence);
        rf_abort_on_failure(NULL, kept ? RF_OK : RF_ERR_MEMORY, EXIT_FAILURE);
    }
    if (!b->trials.count)
        return RF_ERR_UNSUPPORTED;
    return b->kind == RF_BENCH_P2P ? run_trial(b, rank, NULL) : RF_OK;
}

static int report(const rf_bench *b, bool json, const char *plot)
{
    rf_status status = RF_OK;
    if (json)
        status = rf_json_print(stdout, rf_bench_json(b), RF_JSON_INDENTED);
    else
        status = rf_bench_write_text(stdout, b);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    if (status == RF_OK && plot)
        status = rf_bench_write_svg(b, plot);
    if (status != RF_OK)
        rf_report("%s", rf_error_message());
    for (size_t i = 0; i < b->misses.count; i++)
        rf_report("%s", b->misses.at[i]);
    return status != RF_OK || b->misses.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

static rf_status check_plot(const char *path, const rf_config *config, int rank)
{
    if (!path || rank != 0) /* only rank 0 need be able to write it */
        return RF_OK;
    return rf_output_path_check_svg("--output", path, &(rf_protected){ .config = config });
}

static int measure(rf_bench_request *request, const rf_config *config, int rank)
{
    if (rf_mpi_agree(check_plot(request->plot, config, rank)) != RF_OK)
        return rf_refuse();
    rf_bench *b = &request->bench;
    b->config = config;
    rf_machine own;
    rf_machine_survey(&own);
    rf_abort_on_failure(NULL, rf_machines_gather(&own, config->timeout, &b->machines),
                        EXIT_FAILURE);
    if (run_trials(b, request->names_transport, rank) != RF_OK)
        return rf_refuse();
    return rank == 0 ? report(b, request->json, request->plot) : EXIT_SUCCESS;
}

static int run_everywhere(void *request, const rf_config *config)
{
    if (config->workers + config->servers < 2) {
        (void)rf_error(RF_ERR_ARGUMENT, "bench needs at least 2 ranks, since one alone sends "
                                        "nothing; raise --workers or --ps, or name more hosts");
        return rf_refuse();
    }
    int rank = 0, size = 0;
    rf_abort_on_failure(NULL, rf_mpi_start(&rank, &size), EXIT_FAILURE);
    int exit_status = measure(request, config, rank);
    rf_mpi_finish();
    return exit_status;
}

static void check_links(void *request, double timeout)
{
    (void)request;
    rf_machines hosts;
    rf_dead_links links;
    rf_abort_on_failure(NULL, rf_probe_mpi_links(timeout, &hosts, &links), EXIT_FAILURE);
    char text[RF_MESSAGE_SIZE];
    if (rf_dead_links_take(&links, &hosts, text, NULL))
        rf_abort_on_failure(
            NULL,
            rf_error(RF_ERR_STATE, "over MPI, %s; `rankflow doctor` lists every dead link", text),
            EXIT_FAILURE);
    free(hosts.at);
}

rf_rank_program rf_bench_program(rf_bench_request *request)
{
    return (rf_rank_program){ .context = request,
                              .run_everywhere = run_everywhere,
                              .check_links = check_links,
                              .one_rank_per_host = true };
}
