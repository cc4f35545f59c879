#include "train/state/checkpointer.h"

#include <inttypes.h>

#include "base/clock.h"
#include "checkpoint/latest.h"
#include "checkpoint/model.h"
#include "checkpoint/saver.h"

#define BEST_KEY "save_best_only"

/* A job with restarts expects faults, each of which undoes half an interval on average. By default
 * it saves as often as takes 2% of its time, even if no part of a save overlaps with training. */
#define INTERVAL_PER_SAVE_SECOND 50
#define SHORTEST_INTERVAL 2.0

rf_status rf_checkpointer_open(const rf_job *job, rf_checkpointer *out)
{
    *out = (rf_checkpointer){ .settings = rf_saving_from(job->config->root),
                              .weights.of_models = true };
    /* Workers that do not step together take one more step after any has asked for a pause. */
    out->steps_ahead = rf_config_steps_together(job->config) ? 1 : 2;
    out->interval = out->settings.every_seconds;
    rf_checkpointer_start_timer(out);
    return rf_goal_check(&out->settings.goal, job);
}

rf_status rf_checkpointer_attach(rf_checkpointer *c, const rf_worker *worker,
                                 const rf_run_folder *folder)
{
    c->folder = folder;
    c->saves_often = worker->config->attempt.number && c->settings.is_default;
    if (c->saves_often)
        c->interval = SHORTEST_INTERVAL;
    return rf_saver_create(
        worker->session,
        RF_OPTIONS(rf_saver_options, .variables = rf_job_variables(&worker->job),
                   .n_variables = rf_job_count_variables(&worker->job, RF_GLOBAL_VARIABLES),
                   .keep = c->settings.weights_only ? 1 : c->settings.keep, .background = true,
                   .require_finite = true),
        &c->saver);
}

void rf_checkpointer_close(rf_checkpointer *c)
{
    rf_saver_destroy(c->saver);
    rf_save_series_release(&c->weights);
    *c = (rf_checkpointer){ 0 };
}

/* ---- When to save ---- */

int64_t rf_checkpointer_next_save(const rf_checkpointer *c, const rf_train_state *s)
{
    int64_t every = c->settings.every_steps, left = s->planned_steps - s->steps_done;
    int64_t ahead = every ? every - (s->earlier_steps + s->steps_done) % every : left;
    return s->steps_done + RF_MIN(ahead, left);
}

bool rf_checkpointer_timer_is_due(const rf_checkpointer *c)
{
    return rf_now() + c->steps_ahead * c->step_seconds - c->timer_started_at >= c->interval;
}

void rf_checkpointer_start_timer(rf_checkpointer *c)
{
    c->timer_started_at = c->step_began_at = rf_now();
}

rf_status rf_checkpointer_end_step(rf_checkpointer *c)
{
    double now = rf_now();
    c->step_seconds = now - c->step_began_at;
    c->step_began_at = now;
    return c->saver ? rf_saver_poll(c->saver) : RF_OK;
}

rf_status rf_checkpointer_end_epoch(rf_checkpointer *c, const rf_train_state *state)
{
    const rf_goal *goal = &c->settings.goal;
    int64_t epoch = rf_train_state_epoch(state);
    if (!c->settings.period || epoch % c->settings.period)
        return RF_OK;
    if (goal->monitor) {
        double value = 0;
        RF_TRY(rf_train_state_metric(state, goal->monitor->text, &value));
        if (c->settings.verbose)
            rf_best_score_report(&c->best, goal, epoch, value);
        if (!rf_best_score_is_beaten(&c->best, goal, value))
            return RF_OK;
        c->best = (rf_best_score){ value, rf_train_state_global_step(state), epoch, 0 };
    }
    c->wants_save = true;
    return RF_OK;
}

/* ---- Model files: made from checkpoints, so a launch can make up for a killed one ---- */

static rf_status write_best(const rf_checkpointer *c, int64_t step, bool only_if_behind)
{
    rf_path best;
    RF_TRY(rf_path_format(&best, "%s/" RF_RUN_BEST_FILE, c->folder->path.text));
    if (only_if_behind && rf_model_step(best.text) == step)
        return RF_OK;
    return rf_model_write(c->folder->checkpoints.text, step, best.text);
}

static rf_status write_weights(rf_checkpointer *c, int64_t step)
{
    rf_path folder, prefix, file;
    RF_TRY(rf_path_format(&folder, "%s/" RF_RUN_WEIGHTS_FOLDER, c->folder->path.text));
    RF_TRY(rf_path_format(&prefix, "%s/step", folder.text));
    RF_TRY(rf_models_path(prefix.text, step, &file));
    RF_TRY(rf_folder_create(folder.text));
    RF_TRY(rf_save_series_open(&c->weights, prefix.text));
    RF_TRY(rf_model_write(c->folder->checkpoints.text, step, file.text));
    return rf_save_series_prune(&c->weights, step, c->settings.keep, &(rf_spared){ 0 });
}

static rf_status write_models(rf_checkpointer *c)
{
    if (!c->settings.goal.monitor)
        return c->settings.weights_only ? write_weights(c, c->saving_step) : RF_OK;
    return c->saving_best ? write_best(c, c->saving_step, false) : RF_OK;
}

/* ---- Resuming ---- */

void rf_checkpointer_resume(rf_checkpointer *c, rf_checkpoint *checkpoint)
{
    c->best = rf_best_score_read(&c->settings.goal, BEST_KEY, checkpoint);
}

static rf_status set_skipped_aside(const char *prefix, int64_t step)
{
    rf_save_series series = { 0 };
    rf_status status = rf_save_series_open(&series, prefix);
    if (status == RF_OK)
        status = rf_set_damaged_aside(&series, step + 1, INT64_MAX);
    rf_save_series_release(&series);
    return status;
}

rf_status rf_checkpointer_begin(rf_checkpointer *c, int64_t step)
{
    RF_TRY(set_skipped_aside(c->folder->checkpoints.text, step));
    if (!c->settings.goal.monitor)
        return step && c->settings.weights_only ? write_weights(c, step) : RF_OK;
    /* Losing the best model is no reason to lose the run too. */
    if (step && c->best.step && write_best(c, c->best.step, true) != RF_OK)
        rf_report("cannot write " RF_RUN_BEST_FILE " for step %" PRId64 " again: %s", c->best.step,
                  rf_error_message());
    return RF_OK;
}

/* ---- Saving ---- */

static rf_status check_folder(void *checkpointer)
{
    return rf_run_folder_check_owned(((const rf_checkpointer *)checkpointer)->folder);
}

static rf_status end_save(void *checkpointer)
{
    rf_checkpointer *c = checkpointer;
    double affordable = INTERVAL_PER_SAVE_SECOND * (rf_now() - c->saving_since);
    if (c->saves_often)
        c->interval = fmin(fmax(affordable, SHORTEST_INTERVAL), c->settings.every_seconds);
    RF_TRY(check_folder(c)); /* a host may hang in the commit, while another attempt takes over */
    return write_models(c);
}

rf_status rf_checkpointer_save(rf_checkpointer *c, const rf_train_state *state, int64_t spared_step,
                               bool is_last)
{
    const rf_resume_point point = rf_train_state_resume_point(state);
    const char *prefix = c->folder->checkpoints.text;
    RF_TRY(rf_resume_mark(state->job, c->saver, &point));
    RF_TRY(rf_best_score_save(&c->best, &c->settings.goal, BEST_KEY, c->saver));
    RF_TRY(rf_saver_wait(c->saver));
    c->saving_step = point.step;
    c->saving_since = rf_now();
    c->interval = c->settings.every_seconds; /* until this save's cost is known */
    c->saving_best = c->wants_save && c->best.step == point.step;
    c->wants_save = false;
    if (c->settings.verbose)
        rf_report("saving step %" PRId64 " to %s-%" PRId64, point.step, prefix, point.step);

    rf_save_extras extras = {
        .may_write = check_folder, .then = end_save, .context = c, .variables_rest = is_last
    };
    if (c->best.step && !c->settings.weights_only)
        extras.spared.steps[extras.spared.count++] = c->best.step;
    if (spared_step)
        extras.spared.steps[extras.spared.count++] = spared_step;
    return rf_saver_save_with(c->saver, prefix, point.step, extras);
}
