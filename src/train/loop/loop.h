/* What the loops of all modes do in a step, between steps and after the last.
 *
 * A pause is a point at which all workers have taken the same steps and no other is running, so
 * that they can evaluate, save or stop. In plain sync mode, one follows every step. */
#ifndef RF_TRAIN_LOOP_LOOP_H
#define RF_TRAIN_LOOP_LOOP_H

#include "train/loop/trainer.h"

/* The loops, each in a file of its own. */
rf_status rf_loop_sync(rf_trainer *t);
rf_status rf_loop_with_backups(rf_trainer *t);
rf_status rf_loop_async(rf_trainer *t);

bool rf_loop_goes_on(const rf_trainer *t);

/* ---- Steps and epochs ---- */

/* The examples that this worker has in a step of sync mode; none past the launch's last. */
rf_span rf_loop_share(const rf_trainer *t, int64_t step);

/* `next` are the examples that its next step is likely to have, or none.
 * Errors: as rf_worker_run_step(). */
rf_status rf_loop_run_step(rf_trainer *t, int64_t step, rf_span examples, rf_span next,
                           rf_step_result *out);

/* Counts the step's totals, and tells the reporter and the callbacks. Set epoch_is_over first. */
rf_status rf_loop_end_step(rf_trainer *t, int64_t step, const rf_totals *totals);

/* If the evaluation is interrupted, the epoch stays over, and the next launch ends it. With `alone`
 * the other workers go on meanwhile, and only the chief evaluates. */
rf_status rf_loop_end_epoch(rf_trainer *t, bool alone);

/* ---- Pauses ---- */

/* Why a worker wants a pause: 0 or 1, and after a sum the number of workers. */
typedef struct rf_votes {
    int64_t interrupt; /* a signal, or the time limit */
    int64_t finish;    /* early stopping, or rf_trainer_stop() */
    int64_t save;      /* checkpoint.every_seconds */
} rf_votes;

rf_votes rf_loop_own_votes(const rf_trainer *t);
bool rf_loop_wants_pause(const rf_trainer *t);

/* Takes over the decision to stop, from the sums of all workers' votes. */
void rf_loop_accept_votes(rf_trainer *t, const rf_votes *all);

/* Sets ends_early if any worker has been asked to finish. */
rf_status rf_loop_agree_on_finishing(rf_trainer *t);

/* Whether something may end the run or save it there, so that the workers must pause. */
bool rf_loop_pauses_after_steps(const rf_trainer *t);
bool rf_loop_pauses_after_epochs(const rf_trainer *t);

/* Ends the epoch if it is over, and saves if that is due. The checkpoint comes last, to hold what
 * the callbacks decided. */
rf_status rf_loop_pause(rf_trainer *t, bool save_is_due);

/* ---- For the loops that pause only now and then ---- */

/* The steps that will be done at the epoch's end, and the most before the next pause. */
int64_t rf_loop_next_epoch(const rf_trainer *t);
int64_t rf_loop_next_pause(const rf_trainer *t, int64_t save_at);

/* Reads the workers' status, after a sleep that suits a worker who has `waited` so many seconds. */
rf_status rf_loop_poll(rf_trainer *t, double waited, rf_tensor *status);

/* ---- After the last step ---- */

/* Sets the outcome. A run that is complete first gets its best weights back, and its last
 * evaluation. */
rf_status rf_loop_conclude(rf_trainer *t);

/* On the chief, unless the newest checkpoint is up to date. No step may be running. With `is_last`,
 * no variable will change again. */
rf_status rf_loop_save(rf_trainer *t, bool is_last);

#endif
