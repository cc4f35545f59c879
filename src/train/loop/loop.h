/* What the training loops share. Steps are counted within the launch. */
#ifndef RF_TRAIN_LOOP_LOOP_H
#define RF_TRAIN_LOOP_LOOP_H

#include "train/loop/trainer.h"

rf_status rf_loop_async(rf_trainer *t);
rf_status rf_loop_with_backups(rf_trainer *t);

bool rf_loop_goes_on(const rf_trainer *t);

/* Errors: RF_ERR_NUMERIC for a loss or gradient that is not finite; RF_ERR_LATE. */
rf_status rf_loop_run_step(rf_trainer *t, int64_t step, rf_span examples,
                           rf_tensor results[RF_STEP_FETCHES]);

/* Counts the step's totals, and calls on_step. Set epoch_is_over first. */
rf_status rf_loop_end_step(rf_trainer *t, int64_t step, const rf_tensor *totals);

/* Empties epoch_totals, unless they are of the epoch that the first `steps` steps end in. */
void rf_loop_total_epoch_of(rf_trainer *t, int64_t steps);

bool rf_loop_passes_an_epoch(const rf_trainer *t, int64_t step, int64_t next);

/* If the evaluation is interrupted, the epoch stays over, and the next launch ends it. */
rf_status rf_loop_end_epoch(rf_trainer *t, bool alone);

/* All workers are at steps_done. A checkpoint comes last, to hold what the callbacks decided. */
rf_status rf_loop_rest(rf_trainer *t, bool at_step_to_save, bool time_is_up);

/* ---- For the loops in which workers meet only now and then ---- */

/* The steps that will be done at the epoch's end, and the most before the workers meet again. */
int64_t rf_loop_next_epoch(const rf_trainer *t);
int64_t rf_loop_next_meeting(const rf_trainer *t, int64_t save_at);

/* Sooner than that, for reasons of this worker's own. */
bool rf_loop_wants_to_meet(const rf_trainer *t);

/* Reads the board, after a pause that suits a worker who has `waited` so many seconds. */
rf_status rf_loop_look(rf_trainer *t, double waited, rf_tensor *board);

#endif
