#include "train/state/train_state.h"

#include <strings.h>

rf_train_state rf_train_state_at(const rf_job *job, const rf_resume_point *start)
{
    const rf_config *config = job->config;
    rf_train_state s = {
        .job = job,
        .schedule = { job->data.examples[RF_TRAINING], config->batch_size,
                      config->async ? config->workers : 1, start->position },
        .earlier_steps = start->step,
        .epoch_totals = start->epoch_totals,
        .is_saved = start->step > config->first_step,
        .epoch_is_over = start->epoch_is_over,
        .ends_early = start->ends_early,
    };
    int64_t steps = rf_schedule_steps_until(&s.schedule, config->epochs);
    s.planned_steps = RF_MAX(0, RF_MIN(steps, config->steps - (start->step - config->first_step)));
    s.totalled_epoch = rf_train_state_epoch(&s);
    return s;
}

rf_resume_point rf_train_state_resume_point(const rf_train_state *s)
{
    return (rf_resume_point){
        .step = s->earlier_steps + s->steps_done,
        .position = rf_schedule_step(&s->schedule, s->steps_done).start,
        .epoch_is_over = s->epoch_is_over,
        .ends_early = s->ends_early,
        .epoch_totals = s->epoch_totals,
    };
}

/* ---- Steps and epochs ---- */

int64_t rf_train_state_global_step(const rf_train_state *s)
{
    return s->earlier_steps + s->step;
}

int64_t rf_train_state_epoch(const rf_train_state *s)
{
    return rf_train_state_epoch_after(s, s->step);
}

int64_t rf_train_state_epoch_after(const rf_train_state *s, int64_t steps)
{
    rf_position next = rf_schedule_step(&s->schedule, steps).start;
    return next.epoch + (next.first > 0);
}

bool rf_train_state_crosses_epoch(const rf_train_state *s, int64_t step, int64_t next)
{
    return rf_schedule_step(&s->schedule, next).start.epoch >
           rf_schedule_step(&s->schedule, step).start.epoch;
}

void rf_train_state_invalidate(rf_train_state *s)
{
    s->is_evaluated = s->is_saved = false;
}

void rf_train_state_advance(rf_train_state *s, int64_t steps)
{
    s->step = steps;
    rf_train_state_invalidate(s);
    int64_t epoch = rf_train_state_epoch(s);
    if (s->totalled_epoch != epoch)
        s->epoch_totals = (rf_totals){ 0 };
    s->totalled_epoch = epoch;
}

/* ---- Scores ---- */

bool rf_train_state_owes_evaluation(const rf_train_state *s)
{
    return s->job->data.examples[RF_VALIDATION] && !s->is_evaluated;
}

rf_scores rf_train_state_scores(const rf_train_state *s, const rf_totals *training)
{
    return rf_scores_from(&s->job->scorecard, training, s->is_evaluated ? &s->validation : NULL);
}

rf_status rf_train_state_metric(const rf_train_state *s, const char *name, double *out)
{
    const rf_scores scores = rf_train_state_scores(s, &s->epoch_totals);
    char names[RF_LENGTH(scores.at) * (sizeof scores.at->name + 2)] = "none", *end = names;
    for (size_t i = 0; i < scores.count; i++) {
        if (strcasecmp(scores.at[i].name, name) == 0) {
            *out = scores.at[i].value;
            return RF_OK;
        }
        end += sprintf(end, "%s%s", i ? ", " : "", scores.at[i].name);
    }
    return rf_error(RF_ERR_NOT_FOUND, "there is no metric \"%.80s\" now, only %s", name, names);
}
