/* What `rankflow bench` is asked to measure. */
#ifndef RF_TOOLS_NETBENCH_REQUEST_H
#define RF_TOOLS_NETBENCH_REQUEST_H

#include "base/status.h"

#define RF_MAX_MESSAGE_SIZE ((size_t)1 << 30) /* bare MPI counts in int */
#define RF_MAX_ITERATIONS ((size_t)10000000)

typedef enum rf_bench_kind {
    RF_BENCH_P2P,
    RF_BENCH_ALL_PAIRS,
    RF_BENCH_BISECTION,
    RF_BENCH_INCAST,
    RF_BENCH_ALLREDUCE,
    RF_BENCH_PUSHPULL,
    RF_BENCH_REPLAY,
} rf_bench_kind;

/* A setting that is left at zero takes the kind's default. */
typedef struct rf_bench_request {
    rf_bench_kind kind;
    const char *config_path; /* of a replay */
    const size_t *sizes;     /* in any order */
    size_t n_sizes;
    size_t row_bytes;
    size_t iterations; /* of each measurement, or else */
    double seconds;
    double min_gbps, max_latency_us; /* 0 for no threshold */
    bool names_transport; /* so even "auto" is one trial, and not one for each transport */
    bool json;
    const char *plot; /* an SVG file, or NULL */
} rf_bench_request;

#endif
