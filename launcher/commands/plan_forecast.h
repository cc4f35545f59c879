/* The part of `rankflow plan` that predicts a step's time, and how that scales. */
#ifndef RF_LAUNCHER_COMMANDS_PLAN_FORECAST_H
#define RF_LAUNCHER_COMMANDS_PLAN_FORECAST_H

#include "base/json.h"
#include "command.h"
#include "tools/forecast/forecast.h"
#include "train/loop/job.h"

#define MOST_FORECASTS 32 /* the number of workers halves from each to the next */

typedef struct plan_forecast {
    double gbps, latency_us;
    double worker_ms, servers_ms; /* negative where they are to be measured */
    int threads;
    int64_t batch; /* of the first row; each worker has the same share in all rows */
    struct {
        rf_roles roles;
        rf_forecast seconds;
    } rows[MOST_FORECASTS]; /* the config's own layout first */
    size_t n_rows;          /* 0 without --gbps */
} plan_forecast;

extern const flag forecast_flags[];

rf_status plan_forecast_read_flags(const arguments *args, plan_forecast *f);

/* The job's feeds hold worker 0's share of a batch. */
rf_status plan_forecast_make(plan_forecast *f, rf_job *job);

void plan_forecast_print_text(const plan_forecast *f, const rf_config *config);
json_t *plan_forecast_json(const plan_forecast *f, const rf_config *config);

#endif
