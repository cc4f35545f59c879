/* Running a benchmark over each transport in turn. */
#ifndef RF_TOOLS_NETBENCH_TRIALS_H
#define RF_TOOLS_NETBENCH_TRIALS_H

#include "tools/netbench/bench.h"

/* Collective, with MPI started. Release the bench even after a failure.
 *
 * Errors: RF_ERR_UNSUPPORTED, on all ranks, if the transport that was asked for cannot be had. Any
 *         other failure ends the job. */
rf_status rf_bench_run_trials(const rf_bench_request *request, const rf_config *config,
                              rf_bench *out);

#endif
