/* What a launch tells its user: the log, progress on stderr, TensorBoard's events, the timeline and
 * where the time went. Every worker keeps count, and the chief writes. */
#ifndef RF_TRAIN_REPORT_PROGRESS_H
#define RF_TRAIN_REPORT_PROGRESS_H

#include "train/loop/trainer.h"

/* Checks the config's `logging` against the job. Close it even after a failure. */
rf_status rf_progress_create(rf_trainer *t);

/* Once the run folder is taken. From then on it follows the loop through callbacks. */
rf_status rf_progress_open(rf_trainer *t);
void rf_progress_close(rf_trainer *t);

/* Before the batch of the launch's step `step`, counted from 0, is loaded. */
rf_status rf_progress_begin_step(rf_trainer *t, int64_t step);

/* Runs that step with the job's feeds, and with the summaries that are due as a further fetch. */
rf_status rf_progress_run_step(rf_trainer *t, const rf_value *fetches, size_t n_fetches,
                               rf_tensor *results);

/* Counts the time since rf_phase_begin(). Harmless for a trainer that only evaluates. */
void rf_progress_count(rf_trainer *t, const rf_phase *phase, rf_time_use use);

double rf_progress_seconds(const rf_trainer *t); /* spent on training */

/* After the loop's on_end. */
rf_scores rf_progress_scores(const rf_trainer *t);
rf_time_report rf_progress_time_report(const rf_trainer *t);

#endif
