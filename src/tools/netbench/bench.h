/* The network benchmarks: what to measure, and the results. All ranks hold the same. */
#ifndef RF_TOOLS_NETBENCH_BENCH_H
#define RF_TOOLS_NETBENCH_BENCH_H

#include "tools/doctor/machine.h"
#include "tools/netbench/replay.h"

#define RF_BASELINE_NAME "bare MPI"
#define RF_SMALLEST_SIZE 2

typedef enum rf_bench_kind {
    RF_BENCH_P2P,
    RF_BENCH_ALL_PAIRS,
    RF_BENCH_PUSHPULL,
    RF_BENCH_REPLAY,
} rf_bench_kind;

typedef struct rf_bench_row {
    size_t size;
    rf_latency latency; /* half a round trip, or a step */
    double bytes_per_s; /* one way, or among all ranks */

    /* Of a pair of ranks. */
    int from, to;
    double both_ways_bytes_per_s;
    bool is_slow;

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
} rf_trial;

typedef struct rf_absence {
    const char *transport, *reason;
} rf_absence;

/* Fill in the settings, and zero the rest. */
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
    RF_VECTOR(rf_trial) trials;
    RF_VECTOR(rf_absence) absences;
    RF_VECTOR(const char *) misses; /* of the thresholds */
    rf_pool pool;
} rf_bench;

/* Collective. Adds a trial, and the thresholds that it misses. A replay needs its script. */
rf_status rf_bench_run(rf_bench *bench, const rf_carrier *carrier, const char *transport);
void rf_bench_release(rf_bench *bench);

static inline const char *rf_trial_name(const rf_trial *trial)
{
    return trial->transport ? trial->transport : RF_BASELINE_NAME;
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
