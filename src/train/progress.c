/* What a run tells its user while it trains. Every worker keeps count, and the chief writes. */
#include <inttypes.h>

#include "base/clock.h"
#include "kernels/gemm.h"
#include "runtime/survey.h"
#include "train/trainer.h"

#define CALM_SECONDS 1.0 /* between lines on stderr, apart from evaluations and the last */

static int64_t epoch_of(const rf_trainer *t, int64_t steps)
{
    return rf_schedule_step(&t->schedule, steps - 1).start.epoch + 1;
}

void rf_progress_announce(const rf_trainer *t)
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

double rf_progress_seconds(const rf_trainer *t)
{
    return rf_now() - t->began_at - t->idle_seconds;
}

void rf_progress_add(rf_trainer *t, const rf_tensor *totals)
{
    if (t->recent_is_logged)
        t->recent = (rf_totals){ 0 };
    t->recent_is_logged = false;
    rf_totals_add(&t->recent, totals, t->job.n_totals);
}

static void show(const rf_trainer *t, const rf_log_line *line)
{
    char scores[RF_LENGTH(line->scores.at) * (sizeof line->scores.at->name + 16)] = "";
    size_t length = 0;
    for (const rf_score *score = line->scores.at; score < line->scores.at + line->scores.count;
         score++)
        length += (size_t)snprintf(scores + length, sizeof scores - length, "  %s %#.4g",
                                   score->name, score->value);
    fprintf(stderr,
            "epoch %" PRId64 "/%" PRId64 "  step %" PRId64 "/%" PRId64 "%s  %.0f examples/s\n",
            line->epoch, epoch_of(t, t->planned_steps), line->step,
            t->earlier_steps + t->planned_steps, scores, line->examples_per_s);
}

rf_status rf_progress_log(rf_trainer *t, int64_t steps, const rf_totals *validation)
{
    double seconds = rf_progress_seconds(t);
    int64_t examples = rf_schedule_examples(&t->schedule, steps) -
                       rf_schedule_examples(&t->schedule, t->logged.steps);
    const rf_log_line line = {
        .step = t->earlier_steps + steps,
        .epoch = epoch_of(t, steps),
        .scores = rf_scores_from(t->config->metrics, &t->recent, validation),
        .examples_per_s = (double)examples / (seconds - t->logged.training_seconds),
    };
    t->logged.steps = steps;
    t->logged.training_seconds = seconds;
    t->recent_is_logged = true;
    if (t->team.worker != 0)
        return RF_OK;

    if (validation || steps == t->planned_steps || rf_now() - t->shown_at >= CALM_SECONDS) {
        t->shown_at = rf_now();
        show(t, &line);
    }
    return rf_run_folder_log(&t->folder, &line);
}
