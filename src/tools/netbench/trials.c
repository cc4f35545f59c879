#include "tools/netbench/trials.h"

#include <string.h>

#include "launch/failure.h"
#include "train/config/cluster.h"
#include "transport/mpi/calls.h"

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
    return rf_bench_kinds[b->kind].has_baseline ? run_trial(b, rank, NULL) : RF_OK;
}

rf_status rf_bench_run_trials(const rf_bench_request *request, const rf_config *config,
                              rf_bench *out)
{
    rf_abort_on_failure(NULL, rf_bench_open(request, config, out), EXIT_FAILURE);
    rf_machine own;
    rf_machine_survey(&own);
    rf_abort_on_failure(NULL, rf_machines_gather(&own, config->timeout, &out->machines),
                        EXIT_FAILURE);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return run_trials(out, request->names_transport, rank);
}
