/* The training loops, and what happens between their steps. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "train/trainer.h"

#define MOST_STEPS_UNMET 64 /* by each async worker, if a callback may stop the run at any step */

static bool goes_on(const rf_trainer *t)
{
    return t->steps_done < t->planned_steps && !t->ends_early && !t->interrupted;
}

static rf_status run_step(rf_trainer *t, int64_t step, rf_span examples,
                          rf_tensor results[RF_STEP_FETCHES])
{
    rf_job *job = &t->job;
    job->step_and_worker[0] = t->earlier_steps + step;
    job->step_and_worker[1] = t->team.worker;
    RF_TRY(rf_job_load(job, RF_TRAINING, examples));
    return rf_session_run(t->session, job->feeds, job->n_step_feeds, RF_STEP_OF(job), results);
}

static rf_status check_loss(const rf_trainer *t, int64_t step, const rf_tensor *totals)
{
    double loss = rf_tensor_at(totals, RF_TOTAL_LOSS);
    if (isfinite(loss))
        return RF_OK;
    return rf_error(RF_ERR_NUMERIC,
                    "the loss is %s at step %" PRId64 " on rank %d; try a lower learning rate, and "
                    "check that the data is finite",
                    isnan(loss) ? "NaN" : "infinite", t->earlier_steps + step + 1, t->team.worker);
}

/* ---- Between steps ---- */

static void total_epoch_of(rf_trainer *t, int64_t steps)
{
    int64_t epoch = rf_trainer_epoch_after(t, steps);
    if (t->totalled_epoch != epoch)
        t->epoch_totals = (rf_totals){ 0 };
    t->totalled_epoch = epoch;
}

static bool passes_an_epoch(const rf_trainer *t, int64_t step, int64_t next)
{
    return rf_schedule_step(&t->schedule, next).start.epoch >
           rf_schedule_step(&t->schedule, step).start.epoch;
}

static rf_status end_step(rf_trainer *t, int64_t step, const rf_tensor *totals)
{
    t->step = step + 1;
    t->step_totals = totals;
    t->is_evaluated = t->is_saved = false;
    total_epoch_of(t, t->step);
    rf_totals_add(&t->epoch_totals, totals, t->job.n_totals);
    return rf_trainer_notify(t, RF_ON_STEP);
}

static rf_status agree_on_finishing(rf_trainer *t)
{
    double asked = t->asked_to_finish;
    if (t->team.workers > 1)
        RF_TRY(rf_team_sum(&t->team, &asked, 1));
    t->ends_early |= asked > 0;
    t->is_saved &= !(asked > 0);
    return RF_OK;
}

/* If the evaluation is interrupted, the epoch stays over, and the next launch ends it. */
static rf_status end_epoch(rf_trainer *t, bool alone)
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

/* All workers are at steps_done. A checkpoint comes last, so it holds what the callbacks decided.
 */
static rf_status rest(rf_trainer *t, bool at_step_to_save, bool time_is_up)
{
    if (t->epoch_is_over)
        RF_TRY(end_epoch(t, false));
    if (goes_on(t) && (at_step_to_save || time_is_up || t->policy.wants_save))
        RF_TRY(rf_trainer_save(t));
    if (time_is_up)
        t->policy.clock_started_at = rf_now();
    return RF_OK;
}

/* ---- sync: all workers take each step together, and learn from it whether any wants to stop ----
 */

/* All workers know of the bad loss, so an earlier step's checkpoint can be completed first. */
static rf_status end_on_bad_loss(rf_trainer *t, const rf_tensor *own_totals)
{
    rf_failure own = { 0 };
    rf_failure_keep(&own, check_loss(t, t->steps_done, own_totals));
    if (t->saver)
        RF_TRY(rf_saver_wait(t->saver));
    RF_TRY(rf_team_sum(&t->team, NULL, 0));
    RF_TRY(rf_failure_raise(&own));
    return rf_error(RF_ERR_ABORTED, "another worker's loss is not finite");
}

static rf_status loop_in_sync(rf_trainer *t)
{
    while (goes_on(t)) {
        int64_t step = t->steps_done, save_at = rf_policy_next_save(t);
        rf_span batch = rf_schedule_step(&t->schedule, step);
        rf_tensor results[RF_STEP_FETCHES], *everyone = &results[RF_FETCHED_NEWS];
        t->job.stop_vote = rf_trainer_must_stop(t);
        RF_TRY(run_step(t, step, rf_span_share(batch, t->team.worker, t->team.workers), results));
        if (!isfinite(rf_tensor_at(everyone, RF_TOTAL_LOSS)))
            return end_on_bad_loss(t, &results[RF_FETCHED_TOTALS]);
        t->interrupted = rf_tensor_at(everyone, (int64_t)t->job.n_totals) > 0;

        t->steps_done++;
        t->epoch_is_over = passes_an_epoch(t, step, step + 1);
        RF_TRY(end_step(t, step, everyone));
        if (t->meets_after_steps)
            RF_TRY(agree_on_finishing(t));
        /* The others may go on during a save: no update happens without the chief's gradients. */
        RF_TRY(rest(t, t->steps_done == save_at, rf_policy_time_is_up(&t->policy)));
    }
    return RF_OK;
}

/* ---- async: a ticket is the number of a step, and goes to whichever worker asks next ---- */

typedef struct {
    int64_t ticket; /* drawn, and not yet used */
    int64_t steps;  /* that this worker has taken */
} hand;

static rf_status use_ticket(rf_trainer *t, hand *own)
{
    int64_t step = own->ticket;
    rf_tensor results[RF_STEP_FETCHES];
    RF_TRY(run_step(t, step, rf_schedule_step(&t->schedule, step), results));
    RF_TRY(check_loss(t, step, &results[RF_FETCHED_TOTALS]));
    *own = (hand){ *(const int64_t *)results[RF_FETCHED_NEWS].data, own->steps + 1 };
    t->epoch_is_over |= passes_an_epoch(t, step, own->ticket) &&
                        (t->meets_after_epochs || own->ticket < t->planned_steps);
    RF_TRY(end_step(t, step, &results[RF_FETCHED_TOTALS]));
    return t->epoch_is_over && !t->meets_after_epochs ? end_epoch(t, true) : RF_OK;
}

/* The most steps that may be done before the workers meet again. */
static int64_t next_meeting(const rf_trainer *t, int64_t save_at)
{
    int64_t limit = save_at;
    if (t->meets_after_steps)
        limit = RF_MIN(limit, t->steps_done + MOST_STEPS_UNMET * (int64_t)t->team.workers);
    if (t->meets_after_epochs) {
        int64_t epoch = rf_trainer_epoch_after(t, t->steps_done + 1);
        limit = RF_MIN(limit, rf_schedule_steps_until(&t->schedule, epoch));
    }
    return limit;
}

static bool wants_to_meet(const rf_trainer *t)
{
    return rf_trainer_must_stop(t) || t->asked_to_finish || rf_policy_time_is_up(&t->policy);
}

static rf_status meet(rf_trainer *t, const hand *own, bool *time_is_up)
{
    double sums[] = { (double)own->steps, rf_trainer_must_stop(t), t->asked_to_finish,
                      t->epoch_is_over, rf_policy_time_is_up(&t->policy) };
    RF_TRY(rf_team_sum(&t->team, sums, RF_LENGTH(sums)));
    t->steps_done = (int64_t)sums[0];
    t->interrupted = sums[1] > 0;
    t->ends_early = sums[2] > 0;
    t->epoch_is_over = sums[3] > 0;
    *time_is_up = sums[4] > 0;
    return RF_OK;
}

/* Gives every worker the same view. The chief carries the epoch's totals on. */
static rf_status pool_results(rf_trainer *t)
{
    bool at_boundary = passes_an_epoch(t, t->steps_done - 1, t->steps_done);
    if (t->meets_after_epochs)
        t->epoch_is_over = at_boundary;
    else if (t->steps_done == t->planned_steps)
        t->epoch_is_over |= at_boundary;
    t->step = t->steps_done;
    t->is_evaluated = t->is_saved = false;
    total_epoch_of(t, t->steps_done);
    if (t->team.worker != 0)
        t->totalled_epoch = 0;
    return rf_team_sum(&t->team, t->epoch_totals.at, t->job.n_totals);
}

/* Whenever the workers rest, the steps done have no gaps. */
static rf_status loop_async(rf_trainer *t)
{
    hand own = { .ticket = t->team.worker };
    if (t->team.worker != 0)
        t->totalled_epoch = 0;
    while (goes_on(t)) {
        int64_t save_at = rf_policy_next_save(t), limit = next_meeting(t, save_at);
        while (own.ticket < limit && !wants_to_meet(t))
            RF_TRY(use_ticket(t, &own));
        bool time_is_up = false;
        RF_TRY(meet(t, &own, &time_is_up));
        if (t->steps_done < limit) { /* the only gaps are the tickets in hand */
            if (own.ticket < limit)
                RF_TRY(use_ticket(t, &own));
            RF_TRY(meet(t, &own, &time_is_up));
        }
        RF_TRY(pool_results(t));
        RF_TRY(rest(t, t->steps_done == save_at, time_is_up));
        RF_TRY(rf_team_sum(&t->team, NULL, 0));
    }
    return RF_OK;
}

rf_status rf_trainer_loop(rf_trainer *t)
{
    RF_TRY(agree_on_finishing(t));
    RF_TRY(rest(t, false, false));
    RF_TRY(rf_team_sum(&t->team, NULL, 0));
    return t->config->async ? loop_async(t) : loop_in_sync(t);
}
