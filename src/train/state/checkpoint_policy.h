/* When a run saves, what it keeps, and when it stops early. The chief decides. */
#ifndef RF_TRAIN_STATE_CHECKPOINT_POLICY_H
#define RF_TRAIN_STATE_CHECKPOINT_POLICY_H

#include "checkpoint/folders.h"
#include "train/state/best_score.h"

typedef struct rf_policy {
    rf_saving saving;
    rf_stopping stopping;
    rf_best_score best_saved, best_seen; /* for save_best_only, and for early stopping */
    rf_save_series weights;
    bool is_quiet;
    bool wants_save;         /* at the end of this epoch */
    double clock_started_at; /* for every_seconds */
    struct {
        int64_t step;
        bool is_best;
    } latest_save; /* for the saver's thread */
} rf_policy;

/* Reads and checks the config, once the job is open. */
rf_status rf_policy_open(rf_trainer *t);

/* What the saver's `keep` must be. */
int rf_policy_keep(const rf_policy *policy);

/* On the chief: takes up the records in the checkpoint that the run resumes from. */
void rf_policy_resume(rf_policy *policy, rf_checkpoint *checkpoint);

rf_status rf_policy_add_callbacks(rf_trainer *t);

/* The steps that will be done at the next multiple of every_steps, or at the end. */
int64_t rf_policy_next_save(const rf_trainer *t);

/* Whether every_seconds have passed, by this worker's clock. */
bool rf_policy_time_is_up(const rf_policy *policy);

/* On the chief: starts the checkpoint of `step`, whose bookmark the saver has. */
rf_status rf_policy_save(rf_trainer *t, int64_t step);

/* For restore_best_weights, after the last step. Ranks: all workers. */
rf_status rf_policy_restore_best(rf_trainer *t);

#endif
