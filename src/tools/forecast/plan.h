/* `rankflow plan`: where a job's variables would live, and what its step would cost, on stdout. */
#ifndef RF_TOOLS_FORECAST_PLAN_H
#define RF_TOOLS_FORECAST_PLAN_H

#include "rankflow/status.h"
#include "train/job/overrides.h"

typedef struct rf_plan_request {
    const char *config_path;
    rf_overrides overrides;
    size_t hosts;         /* 0 to go by the hostfile, or else by whether there is a prediction */
    const char *hostfile; /* or NULL */
    bool json;

    double gbps; /* 0 for no prediction */
    double latency_us;
    double worker_ms, servers_ms; /* negative where they are to be measured */
} rf_plan_request;

rf_status rf_show_plan(const rf_plan_request *request);

#endif
