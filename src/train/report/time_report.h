/* Where a launch's time went. Like its rate, this leaves out start-up, evaluation and the final
 * save. */
#ifndef RF_TRAIN_REPORT_TIME_REPORT_H
#define RF_TRAIN_REPORT_TIME_REPORT_H

#include <stdio.h>

#include "base/json.h"
#include "runtime/rank/usage.h"
#include "train/job/collectives.h"

typedef enum rf_time_use {
    RF_TIME_COMPUTE, /* whatever is none of the others */
    RF_TIME_INPUT,
    RF_TIME_SAVING,
    RF_TIME_LOGGING,
    RF_TIME_SERVERS, /* this and the next two are waits */
    RF_TIME_NETWORK,
    RF_TIME_WORKERS,
    RF_TIME_USES,
    RF_TIME_EVALUATION = RF_TIME_USES,
} rf_time_use;

/* One worker's times. */
typedef struct rf_stopwatch {
    double began_at, seconds[RF_TIME_USES + 1];
    int64_t steps;
} rf_stopwatch;

void rf_stopwatch_start(rf_stopwatch *stopwatch);

/* A stretch of time that has one use, whatever its runs wait for. */
typedef struct rf_phase {
    double began_at;
    rf_usage usage;
} rf_phase;

rf_phase rf_phase_begin(void);

/* Also shows it in a trace. */
void rf_phase_end(const rf_phase *phase, rf_time_use use, rf_stopwatch *stopwatch);

typedef struct rf_time_report {
    bool exists;                                /* the launch took a step */
    double shares[RF_TIME_USES];                /* of all workers' time together */
    double bytes_per_step, bytes_between_hosts; /* both in one step */
    int slowest;           /* the worker whose steps take longest, apart from waiting for others */
    double slowest_step_s; /* that time, and the median of the other workers' */
    double typical_step_s;
    bool on_gpus;
    const char *advice; /* or NULL */
} rf_time_report;

/* `steps` are the launch's. With `lists_workers`, writes a table of them to stderr.
 * Ranks: all workers. */
rf_status rf_time_report_gather(rf_collectives *team, rf_cluster *cluster,
                                const rf_stopwatch *stopwatch, int64_t steps, bool lists_workers,
                                rf_time_report *out);

/* What to try, or NULL if nothing dominates. */
const char *rf_time_report_advice(const rf_time_report *report, bool cores_are_shared,
                                  bool is_colocated);

/* On stderr. */
void rf_time_report_show(const rf_time_report *report, const rf_cluster *cluster);

json_t *rf_time_report_json(const rf_time_report *report);

#endif
