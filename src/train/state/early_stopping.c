#include "train/state/early_stopping.h"

#include <inttypes.h>

#include "checkpoint/latest.h"
#include "runtime/session/shards.h"
#include "train/config/logging.h"
#include "train/state/trained_model.h"

#define BEST_KEY "early_stopping"

rf_status rf_early_stopping_open(const rf_job *job, rf_early_stopping *out)
{
    rf_logging logging;
    RF_TRY(rf_logging_read(job->config, &logging));
    *out = (rf_early_stopping){ .settings = rf_stopping_from(job->config->root),
                                .is_quiet = logging.verbosity == RF_QUIET };
    return rf_goal_check(&out->settings.goal, job);
}

rf_status rf_early_stopping_describe(const rf_early_stopping *e, rf_saver *saver)
{
    return rf_best_score_save(&e->best, &e->settings.goal, BEST_KEY, saver);
}

void rf_early_stopping_resume(rf_early_stopping *e, rf_checkpoint *checkpoint)
{
    e->best = rf_best_score_read(&e->settings.goal, BEST_KEY, checkpoint);
}

/* As in Keras, a new best that misses the baseline uses up patience but never stops the run, and
 * neither does the first epoch. */
rf_status rf_early_stopping_end_epoch(rf_early_stopping *e, const rf_train_state *state,
                                      bool *stops)
{
    const rf_stopping *settings = &e->settings;
    const rf_goal *goal = &settings->goal;
    rf_best_score *best = &e->best;
    int64_t epoch = rf_train_state_epoch(state);
    if (!rf_early_stopping_is_on(e) || epoch <= settings->start_from_epoch)
        return RF_OK;
    double value = 0;
    RF_TRY(rf_train_state_metric(state, goal->monitor->text, &value));
    if (settings->verbose)
        rf_best_score_report(best, goal, epoch, value);
    best->waited++;
    if (rf_best_score_is_beaten(best, goal, value)) {
        bool counts = !settings->baseline || rf_goal_beats(goal, value, settings->baseline->number);
        *best = (rf_best_score){ value, rf_train_state_global_step(state), epoch,
                                 counts ? 0 : best->waited };
    } else if (best->waited >= settings->patience && epoch > 1) {
        if (!e->is_quiet)
            rf_report("stopping early after epoch %" PRId64 ": %s has not improved %sfor %" PRId64
                      " epoch%s",
                      epoch, goal->monitor->text, settings->baseline ? "enough " : "", best->waited,
                      best->waited == 1 ? "" : "s");
        *stops = true;
    }
    return RF_OK;
}

int64_t rf_early_stopping_step_to_restore(const rf_early_stopping *e)
{
    return e->settings.restores_best ? e->best.step : 0;
}

rf_status rf_early_stopping_restore(const rf_early_stopping *e, const rf_worker *worker,
                                    const char *prefix, bool *restored)
{
    rf_path path;
    RF_TRY(rf_folders_path(prefix, e->best.step, &path));
    *restored = rf_checkpoint_check(path.text) == RF_OK;
    if (!*restored) {
        rf_report("keeping the last weights, since those of epoch %" PRId64 " are lost: %s",
                  e->best.epoch, rf_error_message());
        return RF_OK;
    }
    if (!e->is_quiet)
        rf_report("restoring the weights of epoch %" PRId64 ", step %" PRId64, e->best.epoch,
                  e->best.step);
    RF_TRY(rf_session_free_gpu_memory(worker->session)); /* for the weights to pass through */
    return rf_restore_variables(worker->session, rf_job_variables(&worker->job),
                                worker->job.n_model_variables, path.text);
}
