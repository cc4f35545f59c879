/* Holding a trial's figures against --min-gbps and --max-latency-us. */
#ifndef RF_TOOLS_NETBENCH_THRESHOLDS_H
#define RF_TOOLS_NETBENCH_THRESHOLDS_H

#include "tools/netbench/bench.h"

bool rf_bench_is_too_slow(const rf_bench *bench, double bytes_per_s);
bool rf_bench_is_too_late(const rf_bench *bench, double seconds);

/* Adds to the bench's misses. */
rf_status rf_bench_check_thresholds(rf_bench *bench, const rf_trial *trial);

#endif
