#include "train/report/progress.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/trace.h"
#include "kernels/cpu/gemm/gemm.h"
#include "optimizer/optimizer.h"
#include "runtime/session/plan_stats.h"
#include "train/config/warnings.h"
#include "train/report/display.h"
#include "train/report/tensorboard.h"
#include "train/report/tracing.h"

#define MAX_FETCHES 8
#define RATE_SECONDS 1.0 /* over which the rate on display is smoothed */

/* A moment of the launch, and the rate on the way there. */
typedef struct {
    int64_t steps;
    double seconds, examples_per_s;
} mark;

struct rf_progress {
    rf_logging logging;
    rf_display display;
    rf_tensorboard board;
    rf_tracing tracing;
    rf_stopwatch watch;
    rf_time_report time_report;
    rf_session *rate_session; /* on the chief, if the learning rate has a schedule */

    int64_t step;         /* the global step under way, counted from 1 */
    double step_began_at; /* by rf_now() */
    mark logged, shown;
    rf_totals
        recent; /* of the steps since the log's latest line or, if there are none, before it */
    bool recent_is_logged, log_is_complete;
};

double rf_progress_seconds(const rf_trainer *t)
{
    return rf_now() - t->began_at - t->idle_seconds;
}

rf_scores rf_progress_scores(const rf_trainer *t)
{
    return rf_scores_from(t->config->metrics, t->step ? &t->progress->recent : &t->epoch_totals,
                          t->is_evaluated ? &t->validation : NULL);
}

rf_time_report rf_progress_time_report(const rf_trainer *t)
{
    return t->progress->time_report;
}

void rf_progress_count(rf_trainer *t, const rf_phase *phase, rf_time_use use)
{
    if (t->progress)
        rf_phase_end(phase, use, &t->progress->watch);
}

static bool speaks(const rf_trainer *t, rf_verbosity from)
{
    return t->team.worker == 0 && t->progress->logging.verbosity >= from;
}

/* ---- Lines ---- */

static mark mark_after(const rf_trainer *t, mark before)
{
    if (t->step == before.steps)
        return before;
    double seconds = rf_progress_seconds(t);
    int64_t examples = rf_schedule_examples(&t->schedule, t->step) -
                       rf_schedule_examples(&t->schedule, before.steps);
    return (mark){ t->step, seconds, (double)examples / (seconds - before.seconds) };
}

static rf_log_line line_at(const rf_trainer *t, mark now)
{
    return (rf_log_line){ rf_trainer_step(t), rf_trainer_epoch(t), rf_progress_scores(t),
                          .examples_per_s = now.examples_per_s, .has_validation = t->is_evaluated };
}

/* That of the latest step. A schedule depends on the step alone, so no server is asked. */
static rf_status find_learning_rate(const rf_trainer *t, double *out)
{
    const rf_optimizer *optimizer = t->job.optimizer;
    *out = optimizer->settings[RF_UPDATE_RATE];
    if (!t->progress->rate_session)
        return RF_OK;
    int64_t step = rf_trainer_step(t) - 1;
    rf_feed feed = { rf_global_step(t->job.graph), rf_tensor_view(RF_INT64, RF_SCALAR, &step) };
    rf_tensor rate;
    RF_TRY(rf_session_run(t->progress->rate_session, &feed, 1, &optimizer->rate, 1, &rate));
    *out = rf_tensor_at(&rate, 0);
    return RF_OK;
}

static rf_status log_line(rf_trainer *t)
{
    rf_progress *p = t->progress;
    p->logged = mark_after(t, p->logged);
    p->recent_is_logged = true;
    if (t->team.worker != 0)
        return RF_OK;
    rf_phase phase = rf_phase_begin();
    rf_log_line line = line_at(t, p->logged);
    RF_TRY(find_learning_rate(t, &line.learning_rate));
    bool is_repeated = line.step == t->folder.logged_step;
    if (!is_repeated || !t->folder.logged_validation)
        rf_tensorboard_log(&p->board, &line, is_repeated);
    rf_run_folder_log(&t->folder, &line);
    rf_display_log(&p->display, &line, t->is_evaluated,
                   p->log_is_complete || t->outcome == RF_RUN_FINISHED);
    rf_phase_end(&phase, RF_TIME_LOGGING, &p->watch);
    return RF_OK;
}

static void update_display(rf_trainer *t)
{
    rf_progress *p = t->progress;
    mark now = mark_after(t, p->shown);
    double kept = 1 - (now.seconds - p->shown.seconds) / fmin(now.seconds, RATE_SECONDS);
    if (kept > 0)
        now.examples_per_s += kept * (p->shown.examples_per_s - now.examples_per_s);
    p->shown = now;
    const rf_log_line figures = line_at(t, now);
    rf_display_update(&p->display, &figures);
}

/* ---- A step ---- */

static rf_status finish_trace(rf_trainer *t, bool ends_launch)
{
    rf_progress *p = t->progress;
    rf_phase phase = rf_phase_begin();
    bool is_whole = true;
    if (!ends_launch && t->config->async)
        RF_TRY(rf_tracing_check_tickets(t, &p->tracing, &is_whole));
    if (is_whole)
        RF_TRY(rf_tracing_finish(t, &p->tracing, speaks(t, RF_NORMAL)));
    rf_phase_end(&phase, RF_TIME_LOGGING, &p->watch);
    return RF_OK;
}

rf_status rf_progress_begin_step(rf_trainer *t, int64_t step)
{
    rf_progress *p = t->progress;
    p->step = t->earlier_steps + step + 1;
    if (rf_tracing_is_due(&p->tracing, p->step))
        RF_TRY(finish_trace(t, false));
    if (p->tracing.path)
        rf_trace_switch(rf_tracing_covers(&p->tracing, p->step));
    p->watch.steps++;
    p->step_began_at = rf_now();
    return RF_OK;
}

static rf_status end_step_on_board(rf_trainer *t, const rf_tensor *gradients)
{
    rf_progress *p = t->progress;
    rf_phase phase = rf_phase_begin();
    RF_TRY(rf_tensorboard_end_step(t, &p->board, p->step, gradients));
    rf_phase_end(&phase, RF_TIME_LOGGING, &p->watch);
    return RF_OK;
}

static rf_status run_with_gradients(rf_trainer *t, const rf_value *fetches, size_t n_fetches,
                                    rf_tensor *results)
{
    rf_value all[MAX_FETCHES + 1];
    rf_tensor fetched[MAX_FETCHES + 1];
    memcpy(all, fetches, n_fetches * sizeof *all);
    all[n_fetches] = t->progress->board.gradients;
    RF_TRY(
        rf_session_run(t->session, t->job.feeds, t->job.n_step_feeds, all, n_fetches + 1, fetched));
    memcpy(results, fetched, n_fetches * sizeof *results);
    return end_step_on_board(t, &fetched[n_fetches]);
}

rf_status rf_progress_run_step(rf_trainer *t, const rf_value *fetches, size_t n_fetches,
                               rf_tensor *results)
{
    _Static_assert(RF_STEP_FETCHES <= MAX_FETCHES, "a step's fetches fit");
    rf_progress *p = t->progress;
    bool is_traced = rf_tracing_covers(&p->tracing, p->step);
    p->watch.seconds[RF_TIME_INPUT] += rf_now() - p->step_began_at;
    if (is_traced)
        rf_trace_add_own(RF_TRACE_PHASE, "input", p->step_began_at);

    rf_status status = rf_tensorboard_wants_gradients(&p->board, t->config, p->step)
                           ? run_with_gradients(t, fetches, n_fetches, results)
                           : rf_session_run(t->session, t->job.feeds, t->job.n_step_feeds, fetches,
                                            n_fetches, results);
    if (is_traced) {
        char name[32];
        snprintf(name, sizeof name, "step %" PRId64, p->step);
        rf_trace_add_own(RF_TRACE_PHASE, name, p->step_began_at);
    }
    return status == RF_OK && rf_tensorboard_is_owed(&p->board) ? end_step_on_board(t, NULL)
                                                                : status;
}

/* ---- The loop's callbacks ---- */

static rf_status on_begin(rf_trainer *t, void *context)
{
    rf_progress *p = context;
    p->display = (rf_display){ t->team.worker == 0 ? p->logging.verbosity : RF_QUIET,
                               t->earlier_steps, t->earlier_steps + t->planned_steps,
                               .last_epoch = rf_trainer_epoch_after(t, t->planned_steps) };
    rf_display_start(&p->display);
    rf_stopwatch_start(&p->watch);
    return RF_OK;
}

/* A step that is evaluated, as the run's last is, gets its line afterwards. */
static rf_status on_step(rf_trainer *t, void *context)
{
    rf_progress *p = context;
    if (p->recent_is_logged)
        p->recent = (rf_totals){ 0 };
    p->recent_is_logged = false;
    rf_totals_add(&p->recent, t->step_totals, t->job.n_totals);

    int64_t every = t->config->log_every;
    bool waits = t->step == t->planned_steps || (t->epoch_is_over && rf_trainer_owes_evaluation(t));
    if (!waits && rf_trainer_step(t) / every > (t->earlier_steps + p->logged.steps) / every)
        RF_TRY(log_line(t));
    if (p->step_began_at >= p->display.due_at)
        update_display(t);
    return RF_OK;
}

static rf_status gather_recent(rf_trainer *t)
{
    return t->config->async ? rf_collectives_sum(&t->team, t->progress->recent.at, t->job.n_totals)
                            : RF_OK;
}

static rf_status end_epoch_on_board(rf_trainer *t, bool ends_launch)
{
    rf_progress *p = t->progress;
    if (!p->board.writer)
        return RF_OK;
    rf_phase phase = rf_phase_begin();
    RF_TRY(rf_tensorboard_end_epoch(t, &p->board, ends_launch));
    rf_phase_end(&phase, RF_TIME_LOGGING, &p->watch);
    return RF_OK;
}

static rf_status on_epoch(rf_trainer *t, void *context)
{
    rf_progress *p = context;
    p->log_is_complete = t->steps_done == t->planned_steps;
    if (p->log_is_complete)
        RF_TRY(gather_recent(t));
    if (p->log_is_complete || t->is_evaluated)
        RF_TRY(log_line(t));
    return end_epoch_on_board(t, false);
}

static void show_report(const rf_trainer *t)
{
    const rf_coordination *pace = &t->job.pace;
    int64_t examples = rf_schedule_examples(&t->schedule, t->steps_done);
    rf_time_report_show(&t->progress->time_report, t->cluster);
    if (t->config->async)
        fprintf(stderr, "Gradients were %.2f batches stale on average, and %" PRId64 " at most\n",
                pace->mean_staleness, pace->most_staleness);
    if (t->config->backup_workers)
        fprintf(stderr, "%" PRId64 " of %" PRId64 " examples came too late, and were dropped\n",
                examples - pace->examples_used, examples);
}

/* The last step may be an earlier launch's, whose evaluation was broken off. Or it was logged, and
 * then evaluated because a callback stopped the run. */
static bool log_lacks_the_end(const rf_trainer *t)
{
    return t->folder.logged_step < rf_trainer_step(t) ||
           (t->step && t->is_evaluated && !t->folder.logged_validation);
}

static rf_status on_end(rf_trainer *t, void *context)
{
    rf_progress *p = context;
    if (!p->log_is_complete) {
        RF_TRY(gather_recent(t));
        if (t->outcome == RF_RUN_FINISHED && log_lacks_the_end(t))
            RF_TRY(log_line(t));
    }
    rf_display_stop(&p->display);
    if (t->step)
        RF_TRY(end_epoch_on_board(t, true));
    if (p->tracing.path)
        rf_trace_switch(false);
    RF_TRY(rf_time_report_gather(&t->team, t->cluster, &p->watch, t->steps_done,
                                 speaks(t, RF_VERBOSE), &p->time_report));
    RF_TRY(finish_trace(t, true));
    if (p->time_report.exists && speaks(t, RF_NORMAL))
        show_report(t);
    return RF_OK;
}

/* ---- Lifetime ---- */

static void announce(const rf_trainer *t)
{
    const rf_config *config = t->config;
    int fewest = INT32_MAX, most = 0;
    for (int rank = 0; rank < config->workers + config->servers; rank++) {
        fewest = RF_MIN(fewest, rf_cluster_threads(t->cluster, rank));
        most = RF_MAX(most, rf_cluster_threads(t->cluster, rank));
    }
    char range[32] = "";
    if (fewest < most)
        snprintf(range, sizeof range, "%d to ", fewest);
    rf_report("%s; transport %s; %s%d thread%s per rank; %s", rf_config_layout_text(config).text,
              rf_cluster_transport(t->cluster), range, most, most == 1 ? "" : "s",
              rf_gemm_description());

    int64_t parameters = 0;
    for (size_t i = 0; i < t->job.n_model_variables; i++)
        parameters += rf_shape_count(rf_value_shape(rf_job_variables(&t->job)[i]));
    rf_report("%" PRId64 " parameters; %" PRId64 " training and %" PRId64 " validation examples",
              parameters, t->job.data.examples[RF_TRAINING], t->job.data.examples[RF_VALIDATION]);
    if (t->earlier_steps)
        rf_report("resuming from step %" PRId64, t->earlier_steps);
}

rf_status rf_progress_create(rf_trainer *t)
{
    rf_progress *p = t->progress = rf_alloc(1, sizeof *p);
    if (!p)
        return RF_ERR_MEMORY;
    p->logged.examples_per_s = NAN;
    RF_TRY(rf_logging_read(t->config, &p->logging));
    return rf_tensorboard_check(&t->job, &p->logging);
}

rf_status rf_progress_open(rf_trainer *t)
{
    rf_progress *p = t->progress;
    if (speaks(t, RF_NORMAL))
        announce(t);
    if (t->team.worker == 0)
        rf_warn_before_training(&t->job);
    RF_TRY(rf_tensorboard_open(t, &p->logging, &p->board));
    RF_TRY(rf_tracing_open(t, &p->logging, &p->tracing));
    if (t->team.worker == 0 && rf_value_is_valid(t->job.optimizer->rate))
        RF_TRY(rf_session_create(t->job.graph, RF_OPTIONS(rf_session_options, .threads = 1),
                                 &p->rate_session));
    return rf_trainer_listen(t, RF_OPTIONS(rf_callbacks, .on_begin = on_begin, .on_step = on_step,
                                           .on_epoch = on_epoch, .on_end = on_end, .context = p));
}

void rf_progress_close(rf_trainer *t)
{
    rf_progress *p = t->progress;
    if (!p)
        return;
    rf_display_stop(&p->display);
    rf_session_destroy(p->rate_session);
    rf_tracing_close(&p->tracing);
    rf_tensorboard_close(&p->board);
    free(p);
    t->progress = NULL;
}
