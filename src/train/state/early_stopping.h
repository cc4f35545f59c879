/* train.early_stopping: ends a run whose score no longer improves. Every worker opens it, and the
 * chief does the rest. */
#ifndef RF_TRAIN_STATE_EARLY_STOPPING_H
#define RF_TRAIN_STATE_EARLY_STOPPING_H

#include "train/job/worker.h"
#include "train/state/best_score.h"
#include "train/state/train_state.h"

typedef struct rf_early_stopping {
    rf_stopping settings;
    rf_best_score best;
    bool is_quiet;
} rf_early_stopping;

/* Reads and checks the config. */
rf_status rf_early_stopping_open(const rf_job *job, rf_early_stopping *out);

static inline bool rf_early_stopping_is_on(const rf_early_stopping *e)
{
    return e->settings.goal.monitor != NULL;
}

/* Checkpoints carry the best score from launch to launch. */
rf_status rf_early_stopping_describe(const rf_early_stopping *e, rf_saver *saver);
void rf_early_stopping_resume(rf_early_stopping *e, rf_checkpoint *checkpoint);

/* Takes the score of the epoch that has just ended. Sets *stops if the run should end. */
rf_status rf_early_stopping_end_epoch(rf_early_stopping *e, const rf_train_state *state,
                                      bool *stops);

/* The step whose checkpoint restore_best_weights needs; 0 for none. */
int64_t rf_early_stopping_step_to_restore(const rf_early_stopping *e);

/* Gives the model the weights of that checkpoint under `prefix`, unless it is lost. */
rf_status rf_early_stopping_restore(const rf_early_stopping *e, const rf_worker *worker,
                                    const char *prefix, bool *restored);

#endif
