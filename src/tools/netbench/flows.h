/* Several streams of messages at once, by the method of OSU's osu_mbw_mr: all carry the same number
 * of messages, so the total goes by the one that ends last. */
#ifndef RF_TOOLS_NETBENCH_FLOWS_H
#define RF_TOOLS_NETBENCH_FLOWS_H

#include "tools/doctor/machine.h"
#include "tools/netbench/carrier.h"
#include "tools/netbench/timing.h"

typedef struct rf_flow {
    int from, to;
} rf_flow;

/* No rank sends more than one. Release `at` with free(). */
typedef RF_VECTOR(rf_flow) rf_flows;

/* With the ranks in a circle, host by host, each sends to the one opposite. */
rf_status rf_flows_of_bisection(const rf_machines *machines, rf_flows *out);

/* To rank 0, from all ranks on other hosts, or from all others if there is only one host. */
rf_status rf_flows_of_incast(const rf_machines *machines, rf_flows *out);

/* Collective. Gives all ranks the total, and bytes_per_s[i] for each flow, up to its own end.
 * Payloads are checked after the warm-up and after the timed messages. */
rf_status rf_flows_measure(const rf_carrier *carrier, const rf_flows *flows, size_t size,
                           rf_effort effort, double *total_bytes_per_s, double *bytes_per_s);

#endif
