/* Finding the slow links and hosts in a trial of all pairs. */
#ifndef RF_TOOLS_NETBENCH_LINKS_H
#define RF_TOOLS_NETBENCH_LINKS_H

#include "tools/netbench/bench.h"

/* Sets each row's `is_slow` and `is_uncertain`. Links between hosts are compared with each other,
 * and so are those within hosts. */
rf_status rf_links_judge(const rf_machines *machines, rf_trial *trial);

const rf_bench_row *rf_link(const rf_machines *machines, const rf_trial *trial, int from, int to);

/* Whether `rank` is the first on a host that has slow links to most other hosts, and to several. */
bool rf_links_blame_host(const rf_machines *machines, const rf_trial *trial, int rank);

#endif
