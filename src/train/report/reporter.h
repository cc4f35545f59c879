/* What a launch tells its user: the log, progress on stderr, TensorBoard's events, the timeline,
 * where the time went, and the summary. Every worker keeps count, and the chief writes.
 *
 * Ranks: all workers, unless a function says otherwise. */
#ifndef RF_TRAIN_REPORT_REPORTER_H
#define RF_TRAIN_REPORT_REPORTER_H

#include "train/job/worker.h"
#include "train/report/time_report.h"
#include "train/state/run_folder.h"
#include "train/state/train_state.h"

typedef struct rf_reporter rf_reporter;

/* Checks the config's `logging` against the job. It borrows the worker and the state, which need
 * not be set yet. Destroy *out even after a failure, and before the worker. */
rf_status rf_reporter_create(rf_worker *worker, const rf_train_state *state, rf_reporter **out);
void rf_reporter_destroy(rf_reporter *r);

/* Once the state is set and the run has begun in its folder. Only the chief needs the other two. */
rf_status rf_reporter_open(rf_reporter *r, rf_run_folder *folder, rf_saver *saver);

/* ---- A launch, in order ---- */

void rf_reporter_begin_loop(rf_reporter *r);

/* Before the batch of the launch's step `step`, counted from 0, is loaded. */
rf_status rf_reporter_begin_input(rf_reporter *r, int64_t step);

/* Gives the summary that the step should fetch too, or RF_NONE. */
rf_value rf_reporter_begin_run(rf_reporter *r);

/* Whether the step's batch must still be loaded when its run ends. */
bool rf_reporter_needs_batch(const rf_reporter *r);

/* Takes how the step ended, and that summary or NULL. Returns `status` if it is a failure. */
rf_status rf_reporter_end_run(rf_reporter *r, rf_status status, const rf_tensor *summary);

/* Once the state has counted the step. `totals` are all workers' in sync mode, else this one's. */
rf_status rf_reporter_end_step(rf_reporter *r, const rf_totals *totals);

/* Unless they pause for it, async workers call this one by one, and only the chief has evaluated.
 */
rf_status rf_reporter_end_epoch(rf_reporter *r);

void rf_reporter_end_loop(rf_reporter *r);

/* Once the state has its outcome. */
rf_status rf_reporter_end_launch(rf_reporter *r);

/* `launched_at` is by rf_now(). Ranks: the chief. */
rf_status rf_reporter_write_summary(const rf_reporter *r, double launched_at);

/* ---- Time that is not a step's. Each counts that since rf_phase_begin(). Ranks: any. ---- */

void rf_reporter_end_phase(rf_reporter *r, const rf_phase *phase, rf_time_use use);

/* With `alone`, the other workers went on training meanwhile. */
void rf_reporter_end_evaluation(rf_reporter *r, const rf_phase *phase, bool alone);

#endif
