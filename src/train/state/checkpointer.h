/* The config's `checkpoint` section at work: when a run saves, what it keeps, and the model files
 * that it makes on the way. */
#ifndef RF_TRAIN_STATE_CHECKPOINTER_H
#define RF_TRAIN_STATE_CHECKPOINTER_H

#include "train/job/worker.h"
#include "train/state/best_score.h"
#include "train/state/run_folder.h"
#include "train/state/train_state.h"

/* Closed when zeroed. It must not move. */
typedef struct rf_checkpointer {
    rf_saving settings;

    /* For every_seconds. */
    double timer_started_at, step_began_at, step_seconds;
    int steps_ahead;         /* from now until the next chance to save */
    _Atomic double interval; /* which the saver's thread sets if `saves_often` */
    bool saves_often;        /* on the chief of a job with restarts */

    /* On the chief only. */
    const rf_run_folder *folder;
    rf_saver *saver;
    rf_best_score best; /* for save_best_only */
    bool wants_save;    /* at the end of this epoch */

    /* For the saver's thread. */
    rf_save_series weights;
    int64_t saving_step;
    double saving_since;
    bool saving_best;
} rf_checkpointer;

/* ---- Every worker ---- */

/* Reads and checks the config. Close it even after a failure, and before the worker. */
rf_status rf_checkpointer_open(const rf_job *job, rf_checkpointer *out);
void rf_checkpointer_close(rf_checkpointer *c);

/* The steps that will be done at the next multiple of every_steps, or at the end. */
int64_t rf_checkpointer_next_save(const rf_checkpointer *c, const rf_train_state *state);

/* Whether every_seconds would pass before the next chance to save, by this worker's clock. */
bool rf_checkpointer_timer_is_due(const rf_checkpointer *c);
void rf_checkpointer_start_timer(rf_checkpointer *c);

/* Times the step. Fails if a save has, so that training does not go on with none. */
rf_status rf_checkpointer_end_step(rf_checkpointer *c);

/* ---- The chief ---- */

/* Makes the saver. The folder is borrowed. */
rf_status rf_checkpointer_attach(rf_checkpointer *c, const rf_worker *worker,
                                 const rf_run_folder *folder);

/* Takes up the best score from the checkpoint that the run resumes from. */
void rf_checkpointer_resume(rf_checkpointer *c, rf_checkpoint *checkpoint);

/* For a launch that goes on from `step`: sets aside the damaged checkpoints after it, and writes
 * the model files that a kill prevented. */
rf_status rf_checkpointer_begin(rf_checkpointer *c, int64_t step);

/* Sets wants_save if the epoch that has just ended is one to keep. */
rf_status rf_checkpointer_end_epoch(rf_checkpointer *c, const rf_train_state *state);

/* Starts a checkpoint in the background, with all that the saver has been given. That of
 * `spared_step` stays however old it is. With `is_last`, no variable will change again. */
rf_status rf_checkpointer_save(rf_checkpointer *c, const rf_train_state *state, int64_t spared_step,
                               bool is_last);

#endif
