/* The loss and the metrics over the validation split. */
#ifndef RF_TRAIN_INFERENCE_EVALUATION_H
#define RF_TRAIN_INFERENCE_EVALUATION_H

#include "train/job/worker.h"

/* Zeroed, it is the whole split, by all workers together. */
typedef struct rf_evaluate_options {
    bool alone;                             /* by this worker, while the others do something else */
    bool (*must_stop)(const void *context); /* asked between batches */
    const void *context;
} rf_evaluate_options;

rf_status rf_evaluate(rf_worker *worker, const rf_evaluate_options *options, rf_totals *out);

/* Compiles the plans for that, and runs none. It replaces the examples that are loaded. */
rf_status rf_evaluation_prepare(rf_worker *worker, bool alone);

/* False if any worker was stopped. */
bool rf_evaluation_is_whole(const rf_job *job, const rf_totals *totals);

#endif
