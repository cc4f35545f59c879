/* The sum of a float32 vector over all ranks, which all get. Ours runs as a graph, in which each
 * colocated server adds up one part. The baseline is MPI_Allreduce. */
#ifndef RF_TOOLS_NETBENCH_ALLREDUCE_H
#define RF_TOOLS_NETBENCH_ALLREDUCE_H

#include "tools/netbench/carrier.h"
#include "tools/netbench/timing.h"

typedef struct rf_allreduce_result {
    rf_latency time; /* of rank 0's sums */
    double seconds;  /* the mean of a sum, on the slowest rank */
} rf_allreduce_result;

/* Collective, among ranks that are all workers. Every rank checks every element of the warm-up's
 * sum and of the last timed one. */
rf_status rf_allreduce_measure(const rf_carrier *carrier, size_t bytes, rf_effort effort,
                               rf_allreduce_result *out);

/* As nccl-tests defines it. At best, each rank sends and receives 2 (n - 1) / n of the vector, so
 * this figure can be set against a link's rate, whatever the number of ranks. */
static inline double rf_bus_bandwidth(double algorithm_bandwidth, int ranks)
{
    return algorithm_bandwidth * 2 * (ranks - 1) / ranks;
}

#endif
