/* The training loop of `rankflow train`, for C programs. docs/training.md describes a run and
 * its folder, and docs/config.md the config.
 *
 * Ranks:   all workers create a trainer, add the same kinds of callback, run it and destroy it.
 *          After a failure the others may be waiting for this one, so end the job.
 * Threads: one thread at a time per trainer. */
#ifndef RANKFLOW_TRAINER_H
#define RANKFLOW_TRAINER_H

#include "rankflow/session.h"

typedef struct rf_trainer rf_trainer;

typedef struct rf_trainer_options {
    size_t struct_size;
    const char *const *settings; /* each KEY=VALUE, as for --set */
    size_t n_settings;
} rf_trainer_options;

/* Reads the config file, checks the data, and then starts a run in `folder` or resumes the one that
 * is there. The cluster takes the place of the config's `cluster` section.
 *
 * Ownership: the texts are copied. Destroy the trainer before closing the cluster. */
RF_API RF_MUST_CHECK rf_status rf_trainer_create(rf_cluster *cluster, const char *config,
                                                 const char *folder,
                                                 const rf_trainer_options *options,
                                                 rf_trainer **out);

/* NULL is harmless. */
RF_API void rf_trainer_destroy(rf_trainer *trainer);

/* Any status but RF_OK ends rf_trainer_run() with that status. */
typedef rf_status rf_callback(rf_trainer *trainer, void *context);

/* Every worker calls its own. Any of them may be NULL. */
typedef struct rf_callbacks {
    size_t struct_size;
    rf_callback *on_begin;
    rf_callback *on_step;  /* after each step that this worker took part in */
    rf_callback *on_epoch; /* after each whole epoch and its evaluation, while no step runs */
    rf_callback *on_end;   /* finished or not, before the last checkpoint is written */
    void *context;
} rf_callbacks;

/* They are copied, and called after those that were added earlier.
 *
 * Errors: RF_ERR_STATE once the trainer has begun to run. */
RF_API RF_MUST_CHECK rf_status rf_trainer_add_callbacks(rf_trainer *trainer,
                                                        const rf_callbacks *callbacks);

/* Trains until the run is finished, or until rf_cluster_request_stop() or `train.max_time`
 * interrupts it, and writes the results. On a run that was finished before, it does nothing.
 *
 * Errors: RF_ERR_STATE if it was called before; RF_ERR_NUMERIC for a loss or gradient that is not
 *         finite; RF_ERR_ABORTED if another worker knows the cause. */
RF_API RF_MUST_CHECK rf_status rf_trainer_run(rf_trainer *trainer);

/* ---- For callbacks, and for afterwards. Local: no other rank takes part. ---- */

/* The latest step and its epoch, counted from 1 over the whole run; 0 before the first. */
RF_API int64_t rf_trainer_step(const rf_trainer *trainer);
RF_API int64_t rf_trainer_epoch(const rf_trainer *trainer);

/* "loss", or a metric such as "accuracy": its mean over the epoch so far. "val_loss" and so on:
 * the result of an evaluation, until the next step.
 *
 * Errors: RF_ERR_NOT_FOUND, listing the names that there are now. */
RF_API RF_MUST_CHECK rf_status rf_trainer_metric(const rf_trainer *trainer, const char *name,
                                                 double *out);

/* Finishes the run early, as early stopping does. One worker's call is enough. No further step is
 * taken, except that after a call from on_step, a run that is asynchronous or has backup workers
 * takes up to 64 more for each worker. */
RF_API void rf_trainer_stop(rf_trainer *trainer);

/* False until the run's end, and after an interruption, from which a new trainer goes on. The flag
 * of rf_cluster_request_stop() stays up until the cluster is closed. */
RF_API bool rf_trainer_is_finished(const rf_trainer *trainer);

#endif
