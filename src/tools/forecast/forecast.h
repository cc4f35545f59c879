/* Predicts a step's time by playing a plan's instructions against a model of the network.
 *
 * Each rank has a host and a full-duplex link to a switch that never limits. All workers keep in
 * step, so worker 0 stands for each, and a server's links and core carry its load once per worker.
 * The work therefore grows with the number of servers, not with the number of pairs. */
#ifndef RF_TOOLS_FORECAST_FORECAST_H
#define RF_TOOLS_FORECAST_FORECAST_H

#include "compile/plan.h"
#include "tools/forecast/kernel_costs.h"

typedef struct rf_forecast_model {
    double bytes_per_s, latency;         /* of a link; of a small message from rank to rank */
    double worker_factor, server_factor; /* on the costs that were measured */
    bool is_rdma;
} rf_forecast_model;

typedef struct rf_forecast {
    double step;
    double worker, servers; /* the kernels of one worker; those of all servers together */
    double link;            /* for which the busiest link is busy, in its busier direction */
    double server;          /* the kernels of the busiest server */
    double messages;        /* what sending and receiving cost the core that they cost most */
    double latency;         /* by which the step would be shorter if messages took no time to fly */
    bool bytes_vary;        /* with the ids, and were taken at their upper bound */
} rf_forecast;

/* `plan` is worker 0's. All results are in seconds. */
rf_status rf_forecast_step(const rf_plan *plan, rf_roles roles, const rf_forecast_model *model,
                           rf_kernel_costs *costs, rf_forecast *out);

#endif
