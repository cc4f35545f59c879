#include "train/state/checkpoint_policy.h"

#include <inttypes.h>

#include "base/clock.h"
#include "checkpoint/latest.h"
#include "checkpoint/model.h"
#include "checkpoint/saver.h"
#include "train/config/logging.h"
#include "train/loop/trainer.h"

#define SAVED_KEY "save_best_only"
#define SEEN_KEY "early_stopping"

rf_status rf_policy_open(rf_trainer *t)
{
    rf_logging logging;
    RF_TRY(rf_logging_read(t->config, &logging));
    t->policy = (rf_policy){ .saving = rf_saving_from(t->config->root),
                             .stopping = rf_stopping_from(t->config->root),
                             .weights.of_models = true,
                             .is_quiet = logging.verbosity == RF_QUIET };
    RF_TRY(rf_goal_check(&t->policy.saving.goal, &t->job));
    return rf_goal_check(&t->policy.stopping.goal, &t->job);
}

int rf_policy_keep(const rf_policy *policy)
{
    return policy->saving.weights_only ? 1 : policy->saving.keep;
}

void rf_policy_resume(rf_policy *policy, rf_checkpoint *checkpoint)
{
    policy->best_saved = rf_best_score_read(&policy->saving.goal, SAVED_KEY, checkpoint);
    policy->best_seen = rf_best_score_read(&policy->stopping.goal, SEEN_KEY, checkpoint);
}

int64_t rf_policy_next_save(const rf_trainer *t)
{
    int64_t every = t->policy.saving.every_steps, left = t->planned_steps - t->steps_done;
    int64_t ahead = every ? every - (t->earlier_steps + t->steps_done) % every : left;
    return t->steps_done + RF_MIN(ahead, left);
}

bool rf_policy_time_is_up(const rf_policy *policy)
{
    return rf_now() - policy->clock_started_at >= policy->saving.every_seconds;
}

/* ---- Model files: made from checkpoints, so a launch can make up for a killed one ---- */

static rf_status write_best(const rf_trainer *t, int64_t step, bool only_if_behind)
{
    rf_path best;
    RF_TRY(rf_path_format(&best, "%s/" RF_RUN_BEST_FILE, t->folder.path.text));
    if (only_if_behind && rf_model_step(best.text) == step)
        return RF_OK;
    return rf_model_write(t->folder.checkpoints.text, step, best.text);
}

static rf_status write_weights(rf_trainer *t, int64_t step)
{
    rf_path folder, prefix, file;
    RF_TRY(rf_path_format(&folder, "%s/" RF_RUN_WEIGHTS_FOLDER, t->folder.path.text));
    RF_TRY(rf_path_format(&prefix, "%s/step", folder.text));
    RF_TRY(rf_models_path(prefix.text, step, &file));
    RF_TRY(rf_folder_create(folder.text));
    RF_TRY(rf_save_series_open(&t->policy.weights, prefix.text));
    RF_TRY(rf_model_write(t->folder.checkpoints.text, step, file.text));
    return rf_save_series_prune(&t->policy.weights, step, t->policy.saving.keep, &(rf_spared){ 0 });
}

static rf_status check_folder(void *trainer)
{
    return rf_run_folder_check_owned(&((const rf_trainer *)trainer)->folder);
}

static rf_status write_models(void *trainer)
{
    rf_trainer *t = trainer;
    const rf_policy *policy = &t->policy;
    if (!policy->saving.goal.monitor)
        return policy->saving.weights_only ? write_weights(t, policy->latest_save.step) : RF_OK;
    return policy->latest_save.is_best ? write_best(t, policy->latest_save.step, false) : RF_OK;
}

/* Losing the best model is no reason to lose the run too. */
static rf_status catch_up_on_models(rf_trainer *t)
{
    rf_policy *policy = &t->policy;
    if (!policy->saving.goal.monitor)
        return policy->saving.weights_only ? write_weights(t, t->earlier_steps) : RF_OK;
    if (policy->best_saved.step && write_best(t, policy->best_saved.step, true) != RF_OK)
        rf_report("cannot write " RF_RUN_BEST_FILE " for step %" PRId64 " again: %s",
                  policy->best_saved.step, rf_error_message());
    return RF_OK;
}

/* ---- Saving ---- */

rf_status rf_policy_save(rf_trainer *t, int64_t step)
{
    rf_policy *policy = &t->policy;
    RF_TRY(rf_best_score_save(&policy->best_saved, &policy->saving.goal, SAVED_KEY, t->saver));
    RF_TRY(rf_best_score_save(&policy->best_seen, &policy->stopping.goal, SEEN_KEY, t->saver));
    RF_TRY(rf_saver_wait(t->saver));
    policy->latest_save.step = step;
    policy->latest_save.is_best = policy->wants_save && policy->best_saved.step == step;
    policy->wants_save = false;
    if (policy->saving.verbose)
        rf_report("saving step %" PRId64 " to %s-%" PRId64, step, t->folder.checkpoints.text, step);

    rf_save_extras extras = { .may_write = check_folder,
                              .then = write_models,
                              .context = t,
                              .variables_rest = t->has_ended };
    if (policy->best_saved.step && !policy->saving.weights_only)
        extras.spared.steps[extras.spared.count++] = policy->best_saved.step;
    if (policy->best_seen.step && policy->stopping.restores_best)
        extras.spared.steps[extras.spared.count++] = policy->best_seen.step;
    return rf_saver_save_with(t->saver, t->folder.checkpoints.text, step, extras);
}

/* ---- The callbacks ---- */

static rf_status on_begin(rf_trainer *t, void *unused)
{
    (void)unused;
    rf_status status = t->saver && t->earlier_steps ? catch_up_on_models(t) : RF_OK;
    t->policy.clock_started_at = rf_now();
    return status;
}

static void report_score(const rf_trainer *t, const rf_goal *goal, const rf_best_score *record,
                         double value)
{
    char verdict[96] = "";
    if (record->step)
        snprintf(verdict, sizeof verdict, ", %s %#.5g in epoch %" PRId64,
                 rf_best_score_is_beaten(record, goal, value) ? "improved from"
                                                              : "did not improve from",
                 record->value, record->epoch);
    rf_report("epoch %" PRId64 ": %s %#.5g%s", rf_trainer_epoch(t), goal->monitor->text, value,
              verdict);
}

static rf_status save_after_epoch(rf_trainer *t, void *unused)
{
    (void)unused;
    rf_policy *policy = &t->policy;
    const rf_goal *goal = &policy->saving.goal;
    if (!t->saver || rf_trainer_epoch(t) % policy->saving.period)
        return RF_OK;
    if (goal->monitor) {
        double value = 0;
        RF_TRY(rf_trainer_metric(t, goal->monitor->text, &value));
        if (policy->saving.verbose)
            report_score(t, goal, &policy->best_saved, value);
        if (!rf_best_score_is_beaten(&policy->best_saved, goal, value))
            return RF_OK;
        policy->best_saved = (rf_best_score){ value, rf_trainer_step(t), rf_trainer_epoch(t), 0 };
    }
    policy->wants_save = true;
    return RF_OK;
}

/* As in Keras, a new best that misses the baseline uses up patience but never stops the run, and
 * neither does the first epoch. */
static rf_status stop_without_progress(rf_trainer *t, void *unused)
{
    (void)unused;
    const rf_stopping *stopping = &t->policy.stopping;
    const rf_goal *goal = &stopping->goal;
    rf_best_score *best = &t->policy.best_seen;
    int64_t epoch = rf_trainer_epoch(t);
    if (!t->saver || epoch <= stopping->start_from_epoch)
        return RF_OK;
    double value = 0;
    RF_TRY(rf_trainer_metric(t, goal->monitor->text, &value));
    if (stopping->verbose)
        report_score(t, goal, best, value);
    best->waited++;
    if (rf_best_score_is_beaten(best, goal, value)) {
        bool counts = !stopping->baseline || rf_goal_beats(goal, value, stopping->baseline->number);
        *best = (rf_best_score){ value, rf_trainer_step(t), epoch, counts ? 0 : best->waited };
        t->policy.wants_save |= stopping->restores_best;
    } else if (best->waited >= stopping->patience && epoch > 1) {
        if (!t->policy.is_quiet)
            rf_report("stopping early after epoch %" PRId64 ": %s has not improved %sfor %" PRId64
                      " epoch%s",
                      epoch, goal->monitor->text, stopping->baseline ? "enough " : "", best->waited,
                      best->waited == 1 ? "" : "s");
        rf_trainer_stop(t);
    }
    return RF_OK;
}

rf_status rf_policy_add_callbacks(rf_trainer *t)
{
    const rf_policy *policy = &t->policy;
    RF_TRY(rf_trainer_add_callbacks(
        t, RF_OPTIONS(rf_callbacks, .on_begin = on_begin,
                      .on_epoch = policy->saving.period ? save_after_epoch : NULL)));
    if (!policy->stopping.goal.monitor)
        return RF_OK;
    return rf_trainer_add_callbacks(t, RF_OPTIONS(rf_callbacks, .on_epoch = stop_without_progress));
}

/* ---- restore_best_weights ---- */

static rf_status restore_best(rf_trainer *t, double *restored)
{
    const rf_best_score *best = &t->policy.best_seen;
    if (!best->step || best->step == rf_trainer_step(t))
        return RF_OK;
    if (t->policy.wants_save) /* what is kept for this epoch must have its own weights */
        RF_TRY(rf_trainer_save(t));
    RF_TRY(rf_saver_wait(t->saver));
    rf_path path;
    RF_TRY(rf_folders_path(t->folder.checkpoints.text, best->step, &path));
    if (rf_checkpoint_check(path.text) != RF_OK) {
        rf_report("keeping the last weights, since those of epoch %" PRId64 " are lost: %s",
                  best->epoch, rf_error_message());
        return RF_OK;
    }
    if (!t->policy.is_quiet)
        rf_report("restoring the weights of epoch %" PRId64 ", step %" PRId64, best->epoch,
                  best->step);
    *restored = 1;
    return rf_restore_variables(t->session, rf_job_variables(&t->job), t->job.n_model_variables,
                                path.text);
}

rf_status rf_policy_restore_best(rf_trainer *t)
{
    if (!t->policy.stopping.restores_best)
        return RF_OK;
    double restored = 0;
    if (t->saver)
        RF_TRY(restore_best(t, &restored));
    RF_TRY(rf_collectives_sum(&t->team, &restored, 1));
    if (restored > 0)
        t->is_evaluated = t->is_saved = false;
    return RF_OK;
}
