/* Where a job's variables would live, and what a step would cost each rank. No rank is started. */
#ifndef RF_TOOLS_FORECAST_JOB_PLAN_H
#define RF_TOOLS_FORECAST_JOB_PLAN_H

#include "runtime/session/plan_stats.h"
#include "tools/forecast/scaling.h"

typedef struct rf_placed_variable {
    const char *name;
    rf_tensor whole;
    const rf_placed_rows *shards;
    size_t n_shards;
} rf_placed_variable;

/* Set the first group, and zero the rest. */
typedef struct rf_job_plan {
    const rf_config *config;
    int hosts;
    const int *placement; /* see rf_imagined_job */
    rf_scaling forecast;  /* its first four members; it gets no rows if `gbps` is 0 */

    rf_target target;
    rf_job job;
    rf_placed_variable *variables; /* the model's; the optimizer's state lies beside each */
    rf_rank_survey *ranks;
    int n_ranks;
    rf_pool pool;
} rf_job_plan;

/* The plan must not move. Release it even after a failure. */
rf_status rf_job_plan_make(rf_job_plan *p);
void rf_job_plan_release(rf_job_plan *p);

void rf_job_plan_print(FILE *stream, const rf_job_plan *p);
json_t *rf_job_plan_json(const rf_job_plan *p);

#endif
