/* What a plan's kernels cost on this machine. Each is timed by itself on made-up data, so that no
 * model has to fit in memory, and only once for each name and shape. */
#ifndef RF_TOOLS_FORECAST_KERNEL_COSTS_H
#define RF_TOOLS_FORECAST_KERNEL_COSTS_H

#include "graph/graph.h"

typedef struct rf_kernel_costs {
    int threads;
    double copy_seconds_per_byte; /* on one thread, from memory to memory */
    rf_map known;
    rf_pool pool;
} rf_kernel_costs;

/* Release them even after a failure. */
rf_status rf_kernel_costs_open(int threads, rf_kernel_costs *costs);
void rf_kernel_costs_release(rf_kernel_costs *costs);

/* For a node of a plan. Of a joint node, it is the cost of one worker's contribution. */
rf_status rf_kernel_cost(rf_kernel_costs *costs, const rf_node *node, double *seconds);

#endif
