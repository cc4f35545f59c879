/* How long a measurement runs, and what its samples come to. */
#ifndef RF_TOOLS_NETBENCH_TIMING_H
#define RF_TOOLS_NETBENCH_TIMING_H

#include "tools/netbench/request.h"

typedef struct rf_effort {
    size_t iterations; /* 0 to go by `seconds` */
    double seconds;
} rf_effort;

/* Iterations run in batches, whose lengths one rank decides and tells the others. */
typedef struct rf_batches {
    rf_effort effort;
    size_t least; /* in a batch that goes by time */
    size_t done;
    double seconds; /* that those took */
} rf_batches;

/* 0 when it has been enough. */
size_t rf_batches_next(const rf_batches *batches);

typedef struct rf_latency {
    double min, median, p99, max; /* seconds */
    size_t samples;
} rf_latency;

/* Both sort the values, of which there is at least one. */
rf_latency rf_latency_of(double *seconds, size_t count);
double rf_quantile(double *values, size_t count, double fraction);

/* The seconds for which this thread has been ready to run, but had no core. It stays 0 where the
 * kernel does not count them. */
double rf_seconds_stalled(void);

#endif
