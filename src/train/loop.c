/* The training loops, and what happens between their steps. */
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "train/trainer.h"

rf_status rf_trainer_save(rf_trainer *t)
{
    if (!t->saver || t->steps_saved == t->steps_done)
        return RF_OK;
    t->steps_saved = t->steps_done;
    rf_bookmark bookmark = { t->earlier_steps + t->steps_done,
                             rf_schedule_step(&t->schedule, t->steps_done).start };
    return rf_resume_save(t->saver, t->folder.checkpoints.text, bookmark);
}

/* Once true, it stays true. */
static bool wants_to_stop(const rf_trainer *t)
{
    return rf_cluster_stop_requested(t->cluster) ||
           rf_now() - t->launched_at >= t->config->max_time;
}

/* The steps that will be done at the next checkpoint, or at the end. */
static int64_t next_save(const rf_trainer *t)
{
    int64_t every = t->config->every_steps, left = t->planned_steps - t->steps_done;
    int64_t ahead = every ? every - (t->earlier_steps + t->steps_done) % every : left;
    return t->steps_done + RF_MIN(ahead, left);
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

/* Evaluates and logs, if either is due between this worker's `step` and its `next`. The run's last
 * line is left to the end. */
static rf_status after_step(rf_trainer *t, int64_t step, int64_t next)
{
    if (step + 1 == t->planned_steps)
        return RF_OK;
    bool alone = t->config->async;
    if (t->job.data.examples[RF_VALIDATION] && next < t->planned_steps &&
        (!alone || t->team.worker == 0) &&
        rf_schedule_step(&t->schedule, next).start.epoch >
            rf_schedule_step(&t->schedule, step).start.epoch) {
        rf_totals validation;
        RF_TRY(rf_trainer_evaluate(t, alone, &validation));
        return rf_progress_log(t, step + 1, &validation);
    }
    int64_t every = t->config->log_every;
    bool due = (t->earlier_steps + step + 1) / every > (t->earlier_steps + t->logged.steps) / every;
    return due ? rf_progress_log(t, step + 1, NULL) : RF_OK;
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
    for (bool stop = false; !stop && t->steps_done < t->planned_steps;) {
        int64_t step = t->steps_done, save_at = next_save(t);
        rf_span batch = rf_schedule_step(&t->schedule, step);
        rf_tensor results[RF_STEP_FETCHES], *everyone = &results[RF_FETCHED_NEWS];
        t->job.stop_vote = wants_to_stop(t);
        RF_TRY(run_step(t, step, rf_span_share(batch, t->team.worker, t->team.workers), results));
        if (!isfinite(rf_tensor_at(everyone, RF_TOTAL_LOSS)))
            return end_on_bad_loss(t, &results[RF_FETCHED_TOTALS]);
        stop = rf_tensor_at(everyone, (int64_t)t->job.n_totals) > 0;

        t->steps_done++;
        rf_progress_add(t, everyone);
        RF_TRY(after_step(t, step, step + 1));
        /* The others may go on: no update can happen without the chief's gradients. */
        if (t->steps_done == save_at && save_at < t->planned_steps)
            RF_TRY(rf_trainer_save(t));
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
    rf_progress_add(t, &results[RF_FETCHED_TOTALS]);
    return after_step(t, step, own->ticket);
}

static rf_status meet(rf_trainer *t, const hand *own, bool *stop)
{
    double sums[] = { (double)own->steps, wants_to_stop(t) };
    RF_TRY(rf_team_sum(&t->team, sums, RF_LENGTH(sums)));
    t->steps_done = (int64_t)sums[0];
    *stop = sums[1] > 0;
    return RF_OK;
}

/* Workers meet only to save or to end, and whenever they save, the steps done have no gaps. */
static rf_status loop_async(rf_trainer *t)
{
    hand own = { .ticket = t->team.worker };
    for (;;) {
        int64_t save_at = next_save(t);
        while (own.ticket < save_at && !wants_to_stop(t))
            RF_TRY(use_ticket(t, &own));
        bool stop = false;
        RF_TRY(meet(t, &own, &stop));
        if (stop) { /* the only gaps are the tickets in hand */
            if (own.ticket < t->planned_steps)
                RF_TRY(use_ticket(t, &own));
            return meet(t, &own, &stop);
        }
        if (t->steps_done == t->planned_steps)
            return RF_OK;
        RF_TRY(rf_trainer_save(t));
        RF_TRY(rf_team_sum(&t->team, NULL, 0));
    }
}

rf_status rf_trainer_loop(rf_trainer *t)
{
    return t->config->async ? loop_async(t) : loop_in_sync(t);
}
