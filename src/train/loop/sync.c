/* The synchronous training loop, and what all loops do between their steps. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "runtime/rank/affinity.h"
#include "runtime/rank/deadlock.h"
#include "train/loop/loop.h"
#include "train/report/progress.h"

#define MOST_STEPS_UNMET 64 /* by each worker, if a callback may stop the run at any step */

/* A worker that waits for the board looks ever more rarely, which bounds the server's load. */
#define WAIT_OVERSHOOT 0.125
#define LONGEST_SLEEP 0.02

bool rf_loop_goes_on(const rf_trainer *t)
{
    return t->steps_done < t->planned_steps && !t->ends_early && !t->interrupted;
}

rf_status rf_loop_run_step(rf_trainer *t, int64_t step, rf_span examples,
                           rf_tensor results[RF_STEP_FETCHES])
{
    rf_job *job = &t->job;
    job->step_and_worker[0] = t->earlier_steps + step;
    job->step_and_worker[1] = t->team.worker;
    job->pace.fed[RF_COORDINATION_STEP] = (double)step;
    job->pace.fed[RF_COORDINATION_WORKER] = t->team.worker;
    RF_TRY(rf_progress_begin_step(t, step));
    RF_TRY(rf_job_load(job, RF_TRAINING, examples));
    rf_status status = rf_progress_run_step(t, RF_STEP_OF(job), results);
    if (status != RF_ERR_NOT_FINITE)
        return status;
    return rf_error(RF_ERR_NUMERIC,
                    "%s at step %" PRId64
                    "; try a lower learning rate, and check that the data is finite",
                    rf_error_message(), t->earlier_steps + step + 1);
}

/* ---- Between steps ---- */

void rf_loop_total_epoch_of(rf_trainer *t, int64_t steps)
{
    int64_t epoch = rf_trainer_epoch_after(t, steps);
    if (t->totalled_epoch != epoch)
        t->epoch_totals = (rf_totals){ 0 };
    t->totalled_epoch = epoch;
}

bool rf_loop_passes_an_epoch(const rf_trainer *t, int64_t step, int64_t next)
{
    return rf_schedule_step(&t->schedule, next).start.epoch >
           rf_schedule_step(&t->schedule, step).start.epoch;
}

rf_status rf_loop_end_step(rf_trainer *t, int64_t step, const rf_tensor *totals)
{
    t->step = step + 1;
    t->step_totals = totals;
    t->is_evaluated = t->is_saved = false;
    rf_loop_total_epoch_of(t, t->step);
    rf_totals_add(&t->epoch_totals, totals, t->job.n_totals);
    return rf_trainer_notify(t, RF_ON_STEP);
}

static rf_status agree_on_finishing(rf_trainer *t)
{
    double asked = t->asked_to_finish;
    if (t->team.workers > 1)
        RF_TRY(rf_collectives_sum(&t->team, &asked, 1));
    t->ends_early |= asked > 0;
    t->is_saved &= !(asked > 0);
    return RF_OK;
}

rf_status rf_loop_end_epoch(rf_trainer *t, bool alone)
{
    if (!alone || t->team.worker == 0) {
        RF_TRY(rf_trainer_validate(t, alone));
        if (rf_trainer_owes_evaluation(t))
            return RF_OK;
    }
    t->epoch_is_over = t->is_saved = false;
    RF_TRY(rf_trainer_notify(t, RF_ON_EPOCH));
    return t->meets_after_epochs ? agree_on_finishing(t) : RF_OK;
}

rf_status rf_loop_rest(rf_trainer *t, bool at_step_to_save, bool time_is_up)
{
    if (t->epoch_is_over)
        RF_TRY(rf_loop_end_epoch(t, false));
    if (rf_loop_goes_on(t) && (at_step_to_save || time_is_up || t->policy.wants_save))
        RF_TRY(rf_trainer_save(t));
    if (time_is_up || at_step_to_save)
        t->policy.clock_started_at = rf_now();
    return RF_OK;
}

/* ---- For the loops in which workers meet only now and then ---- */

int64_t rf_loop_next_epoch(const rf_trainer *t)
{
    return rf_schedule_steps_until(&t->schedule, rf_trainer_epoch_after(t, t->steps_done + 1));
}

int64_t rf_loop_next_meeting(const rf_trainer *t, int64_t save_at)
{
    int64_t limit = save_at;
    if (t->meets_after_steps)
        limit = RF_MIN(limit, t->steps_done + MOST_STEPS_UNMET * (int64_t)t->team.workers);
    return t->meets_after_epochs ? RF_MIN(limit, rf_loop_next_epoch(t)) : limit;
}

bool rf_loop_wants_to_meet(const rf_trainer *t)
{
    return rf_trainer_must_stop(t) || t->asked_to_finish || rf_policy_time_is_up(&t->policy);
}

rf_status rf_loop_look(rf_trainer *t, double waited, rf_tensor *board)
{
    rf_phase phase = rf_phase_begin();
    rf_sleep(fmin(waited * WAIT_OVERSHOOT, LONGEST_SLEEP));
    int gone = rf_cluster_first_to_leave(t->cluster);
    if (gone >= 0)
        return rf_error(RF_ERR_ABORTED, "worker %d has left in the middle of the run", gone);
    rf_status status = rf_session_eval(t->session, t->job.pace.board, board);
    rf_progress_count(t, &phase, RF_TIME_WORKERS);
    return status;
}

/* ---- sync: all workers take each step together, and learn from it whether any wants to stop ----
 */

/* The step has failed on all workers, so an earlier step's checkpoint can be completed first. */
static rf_status end_together(rf_trainer *t, rf_status status)
{
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, status);
    if ((status == RF_ERR_NUMERIC || status == RF_ERR_ABORTED) &&
        (!t->saver || rf_saver_wait(t->saver) == RF_OK))
        (void)rf_collectives_sum(&t->team, NULL, 0);
    return rf_failure_raise(&failure);
}

static rf_status loop_in_sync(rf_trainer *t)
{
    while (rf_loop_goes_on(t)) {
        int64_t step = t->steps_done, save_at = rf_policy_next_save(t);
        rf_span batch = rf_schedule_step(&t->schedule, step);
        rf_tensor results[RF_STEP_FETCHES], *everyone = &results[RF_FETCHED_NEWS];
        t->job.pace.fed[RF_COORDINATION_VOTE] = rf_trainer_must_stop(t);
        rf_status status = rf_loop_run_step(
            t, step, rf_span_share(batch, t->team.worker, t->team.workers), results);
        if (status != RF_OK)
            return end_together(t, status);
        t->interrupted = rf_tensor_at(everyone, (int64_t)t->job.n_totals) > 0;

        t->steps_done++;
        t->epoch_is_over = rf_loop_passes_an_epoch(t, step, step + 1);
        RF_TRY(rf_loop_end_step(t, step, everyone));
        if (t->meets_after_steps)
            RF_TRY(agree_on_finishing(t));
        /* The others may go on during a save: no update happens without the chief's gradients. */
        RF_TRY(rf_loop_rest(t, t->steps_done == save_at, rf_policy_time_is_up(&t->policy)));
    }
    return RF_OK;
}

rf_status rf_trainer_loop(rf_trainer *t)
{
    RF_TRY(agree_on_finishing(t));
    RF_TRY(rf_loop_rest(t, false, false));
    RF_TRY(rf_collectives_sum(&t->team, NULL, 0));
    if (t->config->async)
        return rf_loop_async(t);
    if (t->config->backup_workers)
        return rf_loop_with_backups(t);
    rf_held_core core = t->team.workers > 1 ? rf_core_hold(t->cluster) : (rf_held_core){ 0 };
    rf_status status = loop_in_sync(t);
    rf_core_let_go(&core);
    return status;
}
