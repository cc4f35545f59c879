/* The beginning and the end of a launch. */
#include "train/trainer.h"

#include "base/clock.h"

_Static_assert(RF_LENGTH(((rf_totals *)0)->at) <= RF_TEAM_MAX_TERMS, "totals are summed at once");

static void plan_steps(rf_trainer *t, rf_bookmark start)
{
    const rf_config *config = t->config;
    t->schedule = (rf_schedule){ t->job.data.examples[RF_TRAINING], config->batch_size,
                                 config->async ? config->workers : 1, start.position };
    t->earlier_steps = start.step;
    int64_t steps = rf_schedule_steps_until(&t->schedule, config->epochs);
    t->planned_steps = RF_MAX(0, RF_MIN(steps, config->steps - start.step));
}

static rf_status resume(rf_trainer *t, const char *checkpoint, rf_bookmark *start)
{
    RF_TRY(rf_resume_check(&t->job, checkpoint, start));
    plan_steps(t, *start);
    if (!t->planned_steps && rf_run_folder_is_finished(&t->folder, start->step)) {
        t->outcome = RF_RUN_WAS_FINISHED;
        return RF_OK;
    }
    RF_TRY(rf_saver_restore(t->saver, checkpoint));
    return t->config->async ? rf_session_eval(t->session, t->job.reset_tickets, NULL) : RF_OK;
}

static rf_status set_variables(rf_trainer *t, const char *folder, rf_bookmark *start)
{
    RF_TRY(rf_run_folder_open(folder, &t->folder));
    RF_TRY(
        rf_saver_create(t->session,
                        RF_OPTIONS(rf_saver_options, .variables = rf_job_variables(&t->job),
                                   .n_variables = t->job.n_saved_variables, .keep = t->config->keep,
                                   .background = true, .require_finite = true),
                        &t->saver));
    RF_TRY(rf_resume_identify(&t->job, t->saver));

    rf_path latest;
    rf_status status =
        rf_checkpoint_latest(t->folder.checkpoints.text, latest.text, sizeof latest.text);
    if (status == RF_ERR_NOT_FOUND)
        return rf_start_afresh(&t->job, t->session);
    RF_TRY(status);
    status = resume(t, latest.text, start);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "cannot resume from %s", latest.text);
}

rf_status rf_trainer_open(const rf_config *config, rf_cluster *cluster, const char *folder,
                          double launched_at, rf_trainer *t)
{
    *t = (rf_trainer){ .config = config, .cluster = cluster, .launched_at = launched_at };
    RF_TRY(rf_job_open(config, &t->job));
    RF_TRY(rf_session_create(t->job.graph, RF_OPTIONS(rf_session_options, .cluster = cluster),
                             &t->session));
    RF_TRY(rf_team_open(cluster, &t->team));
    rf_bookmark start = { 0 };
    if (t->team.worker == 0)
        RF_TRY(set_variables(t, folder, &start));

    /* The others add zeros. Once they have, every check has passed on every worker. */
    double news[] = { (double)start.step, (double)start.position.epoch,
                      (double)start.position.first, t->outcome == RF_RUN_WAS_FINISHED };
    RF_TRY(rf_team_sum(&t->team, news, RF_LENGTH(news)));
    plan_steps(t, (rf_bookmark){ (int64_t)news[0], { (int64_t)news[1], (int64_t)news[2] } });
    t->outcome = news[3] > 0 ? RF_RUN_WAS_FINISHED : RF_RUN_UNFINISHED;
    if (t->outcome == RF_RUN_UNFINISHED && t->team.worker == 0) {
        RF_TRY(rf_run_folder_begin(&t->folder, config, cluster, start.step));
        rf_progress_announce(t);
    }
    return rf_team_sum(&t->team, NULL, 0);
}

void rf_trainer_close(rf_trainer *t)
{
    rf_saver_destroy(t->saver);
    rf_session_destroy(t->session);
    rf_team_close(&t->team);
    rf_job_close(&t->job);
    rf_run_folder_close(&t->folder);
}

static rf_status write_model(const rf_run_folder *folder)
{
    rf_path latest;
    RF_TRY(rf_checkpoint_latest(folder->checkpoints.text, latest.text, sizeof latest.text));
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_checkpoint_open(latest.text, &checkpoint));
    rf_status status = rf_checkpoint_write_model(checkpoint, folder->model.text);
    rf_checkpoint_destroy(checkpoint);
    return status;
}

/* The summary comes last, so a folder that has it has everything. */
static rf_status write_results(rf_trainer *t, double seconds, const rf_totals *validation)
{
    RF_TRY(rf_trainer_save(t));
    RF_TRY(rf_saver_wait(t->saver));
    if (t->outcome == RF_RUN_FINISHED)
        RF_TRY(write_model(&t->folder));

    double peak_bytes = 0;
    RF_TRY(rf_team_peak_bytes(&t->team, &peak_bytes));
    int64_t examples = rf_schedule_examples(&t->schedule, t->steps_done);
    const rf_summary summary = {
        .finished = t->outcome == RF_RUN_FINISHED,
        .global_step = t->earlier_steps + t->steps_done,
        .examples = examples,
        .examples_per_s = (double)examples / seconds,
        .startup_s = t->began_at - t->launched_at,
        .peak_rss_mb = peak_bytes / (1 << 20),
        .scores = rf_scores_from(t->config->metrics, &t->recent, validation),
    };
    return rf_run_folder_write_summary(&t->folder, t->config, t->cluster, &summary);
}

rf_status rf_trainer_run(rf_trainer *t)
{
    if (t->outcome == RF_RUN_WAS_FINISHED)
        return RF_OK;
    t->began_at = rf_now();
    RF_TRY(rf_trainer_loop(t));
    double seconds = rf_progress_seconds(t);
    if (t->config->async)
        RF_TRY(rf_team_sum(&t->team, t->recent.at, t->job.n_totals));

    rf_totals totals, *validation = NULL;
    if (t->steps_done == t->planned_steps) {
        t->outcome = RF_RUN_FINISHED;
        validation = t->job.data.examples[RF_VALIDATION] ? &totals : NULL;
        if (validation)
            RF_TRY(rf_trainer_evaluate(t, false, validation));
        if (t->steps_done)
            RF_TRY(rf_progress_log(t, t->steps_done, validation));
    }
    return t->team.worker == 0 ? write_results(t, seconds, validation) : RF_OK;
}
