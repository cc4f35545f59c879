/* How far a launch has come, and its scores so far. The loops write it, and everything that follows
 * the training reads it. Each worker has its own.
 *
 * Steps are counted from 0 within the launch, as its schedule counts them. */
#ifndef RF_TRAIN_STATE_TRAIN_STATE_H
#define RF_TRAIN_STATE_TRAIN_STATE_H

#include "train/state/resume.h"

typedef enum rf_outcome {
    RF_RUN_UNFINISHED,
    RF_RUN_FINISHED,
    RF_RUN_WAS_FINISHED, /* by an earlier launch, so this one changes nothing */
} rf_outcome;

typedef struct rf_train_state {
    const rf_job *job;
    rf_schedule schedule;
    int64_t earlier_steps; /* those of earlier launches, and of a run that it continues */
    int64_t planned_steps;
    int64_t steps_done; /* by all workers; in async mode, as of their latest pause */
    int64_t step;       /* steps_done; between async pauses, this worker's latest + 1 */

    rf_totals epoch_totals;
    int64_t totalled_epoch; /* that they are of, counted from 1 */
    rf_totals validation;
    bool is_evaluated;  /* `validation` is of the latest step */
    bool is_saved;      /* the newest checkpoint holds all that has happened */
    bool epoch_is_over; /* and its evaluation and on_epoch are yet to come */
    bool ends_early;    /* all workers know that early stopping or a callback has asked for it */
    rf_outcome outcome;

    /* Known once the loop has ended. */
    double mean_staleness; /* these two in async and ssp */
    int64_t max_staleness;
    int64_t dropped_examples; /* with backup workers */
} rf_train_state;

/* For a launch that begins at `start`, which for a new run has only the config's first step. */
rf_train_state rf_train_state_at(const rf_job *job, const rf_resume_point *start);

/* For a checkpoint, while no step runs. */
rf_resume_point rf_train_state_resume_point(const rf_train_state *s);

/* The latest step and its epoch, counted from 1 over the whole run. */
int64_t rf_train_state_global_step(const rf_train_state *s);
int64_t rf_train_state_epoch(const rf_train_state *s);

/* The epoch, counted from 1, of the last of the launch's first `steps` steps, which may be 0. */
int64_t rf_train_state_epoch_after(const rf_train_state *s, int64_t steps);

/* Whether step `next` is in a later epoch than `step`. */
bool rf_train_state_crosses_epoch(const rf_train_state *s, int64_t step, int64_t next);

/* The variables have changed, so the latest evaluation and checkpoint are out of date. */
void rf_train_state_invalidate(rf_train_state *s);

/* Moves on to where `steps` steps are taken. The totals start again if that is in another epoch. */
void rf_train_state_advance(rf_train_state *s, int64_t steps);

bool rf_train_state_owes_evaluation(const rf_train_state *s);

/* The means of `training`, and the evaluation's if there is one. */
rf_scores rf_train_state_scores(const rf_train_state *s, const rf_totals *training);

/* As rf_trainer_metric(). */
rf_status rf_train_state_metric(const rf_train_state *s, const char *name, double *out);

#endif
