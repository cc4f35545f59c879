/* When the progress is logged. */
#include "train/trainer.h"

static const rf_totals *validation_of(const rf_trainer *t)
{
    return t->is_evaluated ? &t->validation : NULL;
}

/* A step that is evaluated, as the run's last is, gets its line afterwards. */
static rf_status on_step(rf_trainer *t, void *unused)
{
    (void)unused;
    rf_progress_add(t, t->step_totals);
    if (t->step == t->planned_steps || (t->epoch_is_over && rf_trainer_owes_evaluation(t)))
        return RF_OK;
    int64_t every = t->config->log_every;
    bool due = rf_trainer_step(t) / every > (t->earlier_steps + t->logged.steps) / every;
    return due ? rf_progress_log(t, t->step, NULL) : RF_OK;
}

/* A launch that begins with an evaluation has no steps of its own to report. */
static rf_status log_line(rf_trainer *t)
{
    if (!t->step)
        t->recent = t->epoch_totals;
    return rf_progress_log(t, t->step, validation_of(t));
}

static rf_status gather_recent(rf_trainer *t)
{
    return t->config->async ? rf_team_sum(&t->team, t->recent.at, t->job.n_totals) : RF_OK;
}

static rf_status on_epoch(rf_trainer *t, void *unused)
{
    (void)unused;
    t->log_is_complete = t->steps_done == t->planned_steps;
    if (t->log_is_complete)
        RF_TRY(gather_recent(t));
    return t->log_is_complete || t->is_evaluated ? log_line(t) : RF_OK;
}

static rf_status on_end(rf_trainer *t, void *unused)
{
    (void)unused;
    if (t->log_is_complete)
        return RF_OK;
    RF_TRY(gather_recent(t));
    if (!t->step)
        t->recent = t->epoch_totals;
    return t->outcome == RF_RUN_FINISHED && t->step > t->logged.steps ? log_line(t) : RF_OK;
}

rf_status rf_progress_open(rf_trainer *t)
{
    if (t->team.worker == 0)
        rf_progress_announce(t);
    return rf_trainer_listen(
        t, RF_OPTIONS(rf_callbacks, .on_step = on_step, .on_epoch = on_epoch, .on_end = on_end));
}

void rf_progress_close(rf_trainer *t)
{
    t->progress = NULL;
}
