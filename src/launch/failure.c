#include "launch/failure.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "launch/mpirun.h"
#include "transport/mpi/startup.h"

/* Seconds for which others, who know more, may speak first. */
#define BYSTANDER_SECONDS 5.0
#define MONITOR_SECONDS 0.5

int rf_refuse(void)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, RF_ERR_ARGUMENT);
    int rank = 0, size = 1;
    bool started = rf_mpi_launched() && rf_mpi_start(&rank, &size) == RF_OK;
    if (started)
        (void)rf_mpi_agree(rf_failure_raise(&failure));
    if (rank == 0)
        rf_report("%s", failure.message);
    if (started)
        rf_mpi_finish();
    return EXIT_BAD_INPUT;
}

static void hold_back(double seconds)
{
    for (double until = rf_now() + seconds; rf_now() < until;)
        rf_sleep(until - rf_now());
}

void rf_abort_on_failure(rf_cluster *cluster, rf_status status, int exit_status)
{
    if (status == RF_OK)
        return;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, status);
    if (status == RF_ERR_ABORTED) {
        hold_back(BYSTANDER_SECONDS);
        exit_status = EXIT_FAILURE;
    } else if (status == RF_ERR_NETWORK || status == RF_ERR_TIMEOUT) {
        hold_back(MONITOR_SECONDS); /* a broken link may be the sign of a killed rank */
        exit_status = rf_fault_exit_status();
    }
    rf_cluster_abort(cluster, exit_status, failure.message);
}
