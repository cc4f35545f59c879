/* The network benchmarks: what to measure, and the results. All ranks hold the same. */
#ifndef RF_TOOLS_NETBENCH_BENCH_H
#define RF_TOOLS_NETBENCH_BENCH_H

#include "tools/doctor/machine.h"
#include "tools/netbench/flows.h"
#include "tools/netbench/replay.h"

#define RF_BASELINE_NAME "bare MPI"
#define RF_SMALLEST_SIZE 2

typedef struct rf_bench_traits {
    const char *name;
    size_t first_size, last_size, size_factor; /* by default */
    double seconds;                            /* of one measurement, likewise */
    bool has_baseline;
} rf_bench_traits;

extern const rf_bench_traits rf_bench_kinds[]; /* by rf_bench_kind */

typedef struct rf_bench_row {
    size_t size;
    rf_latency latency; /* half a round trip, a sum or a step; flows have no samples */
    double bytes_per_s; /* one way, among all ranks, or the bus bandwidth */

    /* Of a pair of ranks, or of the slowest flow. */
    int from, to;
    double both_ways_bytes_per_s;
    double latency_stalled, bandwidth_stalled; /* as in rf_p2p_result */
    int tries;
    bool is_slow;
    bool is_uncertain; /* its figures are slow, but its ranks' waits for cores may explain that */

    /* Of flows. */
    double *flow_bytes_per_s, slowest_bytes_per_s;

    /* Of sums. */
    double mean_seconds;

    /* Of steps. */
    bool is_sparse;
    double steps_per_s;
    size_t bytes_per_step;
    rf_rank_bytes *ranks;
} rf_bench_row;

/* All that was measured over one carrier. Trials have the same rows, in the same order. */
typedef struct rf_trial {
    const char *transport; /* NULL for the baseline */
    rf_short_text route;   /* from the first rank to the last */
    RF_VECTOR(rf_bench_row) rows;
    RF_VECTOR(rf_bench_row) ring; /* p2p's further links, by which thresholds cover every rank */
} rf_trial;

typedef struct rf_absence {
    const char *transport, *reason;
} rf_absence;

typedef struct rf_bench {
    rf_bench_kind kind;
    const rf_config *config;
    const char *config_path; /* of a replay */
    RF_VECTOR(size_t) sizes; /* rising */
    size_t row_bytes;
    rf_effort effort;
    double min_gbps, max_latency_us; /* 0 for no threshold */

    rf_machines machines;
    rf_script script; /* of a replay */
    char *memory;     /* of p2p */
    rf_flows flows;
    RF_VECTOR(rf_trial) trials;
    RF_VECTOR(rf_absence) absences;
    RF_VECTOR(const char *) misses; /* of the thresholds */
    rf_pool pool;
} rf_bench;

/* Takes the settings. Release the bench even after a failure. */
rf_status rf_bench_open(const rf_bench_request *request, const rf_config *config, rf_bench *out);

/* Collective. Adds a trial, and the thresholds that it misses. It needs the machines,
 * and a replay its script. */
rf_status rf_bench_run(rf_bench *bench, const rf_carrier *carrier, const char *transport);
void rf_bench_release(rf_bench *bench);

static inline const char *rf_trial_name(const rf_trial *trial)
{
    return trial->transport ? trial->transport : RF_BASELINE_NAME;
}

static inline bool rf_bench_has_flows(const rf_bench *bench)
{
    return bench->kind == RF_BENCH_BISECTION || bench->kind == RF_BENCH_INCAST;
}

static inline double rf_gbps(double bytes_per_s)
{
    return bytes_per_s * 8e-9;
}

static inline double rf_microseconds(double seconds)
{
    return seconds * 1e6;
}

#endif
