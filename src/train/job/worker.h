/* One worker's copy of a job, with the session that runs it and its link to the other workers.
 * Training, evaluation and prediction all run on one. Worker 0 is the chief.
 *
 * Errors: after a failure the other workers may be waiting for this one, so abort the cluster.
 *         RF_ERR_ABORTED means that another worker knows the cause. */
#ifndef RF_TRAIN_JOB_WORKER_H
#define RF_TRAIN_JOB_WORKER_H

#include "train/job/collectives.h"
#include "train/job/job.h"

/* Closed when zeroed. It must not move. */
typedef struct rf_worker {
    const rf_config *config;
    rf_cluster *cluster;
    rf_job job;
    rf_session *session;
    rf_collectives team;
} rf_worker;

/* Borrows the config and the cluster, and sets no variable. The data of a job to train may still be
 * unpacking: see rf_dataset_wait(). Close it even after a failure. */
rf_status rf_worker_open(const rf_config *config, rf_cluster *cluster, rf_worker *worker);
void rf_worker_close(rf_worker *worker);

/* As rf_job_change_data(). A new graph gets a new session, on the same variables. */
rf_status rf_worker_change_data(rf_worker *worker, bool *has_new_graph);

static inline bool rf_worker_is_chief(const rf_worker *worker)
{
    return worker->team.worker == 0;
}

typedef struct rf_step_request {
    int64_t step, global_step; /* counted from 0, within the launch and within the run */
    rf_value extra;            /* to fetch too, or RF_NONE */
    bool was_ahead;            /* as rf_job_load_step() has found */
    rf_span next; /* examples to load in place of this step's while a GPU computes; may be none */
} rf_step_request;

/* The tensors last until the session's next run. */
typedef struct rf_step_result {
    rf_totals totals; /* of this worker's examples; with micro-batches, of all workers' */
    rf_tensor status; /* see coordination.h */
    rf_tensor extra;
} rf_step_result;

/* Runs one training step on the examples that are loaded.
 *
 * Errors: RF_ERR_NUMERIC for a loss or gradient that is not finite; RF_ERR_LATE. */
rf_status rf_worker_run_step(rf_worker *worker, const rf_step_request *request,
                             rf_step_result *out);

#endif
