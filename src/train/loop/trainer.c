/* The beginning and the end of a launch. */
#include "train/loop/trainer.h"

#include <string.h>

#include "base/clock.h"
#include "checkpoint/latest.h"
#include "checkpoint/model.h"
#include "train/loop/data_fit.h"
#include "train/loop/memory_check.h"
#include "train/loop/same_data.h"
#include "train/report/progress.h"
#include "train/state/init_from.h"
#include "train/state/output_path.h"

#define FOLDER_LOOK_SECONDS 0.5 /* between checks that the run folder is still ours */

_Static_assert(RF_LENGTH(((rf_totals *)0)->at) <= RF_COLLECTIVES_MAX_TERMS,
               "totals are summed at once");

/* Configs, logs and checkpoints have a decimal point, whatever locale the program has set. So the
 * public functions work in the C locale. Returns the thread's earlier one. */
static locale_t enter_c_locale(void)
{
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return c ? uselocale(c) : (locale_t)0;
}

static void leave_c_locale(locale_t earlier)
{
    if (earlier)
        freelocale(uselocale(earlier));
}

static void plan_steps(rf_trainer *t, rf_bookmark start)
{
    const rf_config *config = t->config;
    t->schedule = (rf_schedule){ t->job.data.examples[RF_TRAINING], config->batch_size,
                                 config->async ? config->workers : 1, start.position };
    t->earlier_steps = start.step;
    int64_t steps = rf_schedule_steps_until(&t->schedule, config->epochs);
    t->planned_steps = RF_MAX(0, RF_MIN(steps, config->steps - start.step));
}

static void go_to(rf_trainer *t, const rf_bookmark *start)
{
    plan_steps(t, *start);
    t->epoch_is_over = start->epoch_is_over;
    t->ends_early = start->ends_early;
    t->epoch_totals = start->epoch_totals;
    t->totalled_epoch = rf_trainer_epoch(t);
    t->is_saved = start->step > 0;
}

rf_status rf_trainer_save(rf_trainer *t)
{
    if (!t->saver || t->is_saved)
        return RF_OK;
    t->is_saved = true;
    RF_TRY(rf_unseen_rows_set(&t->unseen, &t->job, t->session, t->step));
    const rf_bookmark bookmark = {
        .step = t->earlier_steps + t->steps_done,
        .position = rf_schedule_step(&t->schedule, t->steps_done).start,
        .epoch_is_over = t->epoch_is_over,
        .ends_early = t->ends_early,
        .epoch_totals = t->epoch_totals,
    };
    RF_TRY(rf_resume_mark(&t->job, t->saver, &bookmark));
    rf_phase phase = rf_phase_begin();
    rf_status status = rf_policy_save(t, bookmark.step);
    rf_progress_count(t, &phase, RF_TIME_SAVING);
    return status;
}

typedef struct {
    rf_trainer *trainer;
    rf_bookmark *start;
} attempt;

/* Restoring is also the check for damage, which the ranks thus share. */
static rf_status try_to_resume(const char *path, void *context)
{
    const attempt *a = context;
    rf_trainer *t = a->trainer;
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_checkpoint_open(path, &checkpoint));
    rf_status status = rf_resume_check(&t->job, checkpoint, a->start);
    if (status == RF_OK) {
        rf_policy_resume(&t->policy, checkpoint);
        status = rf_unseen_rows_resume(&t->unseen, checkpoint);
    }
    rf_checkpoint_destroy(checkpoint);
    if (status == RF_ERR_FORMAT) /* its checksum is right, so this is a misfit and not damage */
        return RF_ERR_STATE;
    RF_TRY(status);
    return rf_saver_restore(t->saver, path);
}

static rf_status resume_or_start(rf_trainer *t, rf_bookmark *start)
{
    rf_found found;
    rf_status status =
        rf_find_intact(t->folder.checkpoints.text, try_to_resume, &(attempt){ t, start }, &found);
    rf_pin_release(&found.pin);
    if (status == RF_ERR_NOT_FOUND && !found.path.text[0]) {
        RF_TRY(rf_run_files_check_fresh(t->folder.path.text, t->config->file));
        return rf_start_afresh(&t->job, t->session, &t->unseen);
    }
    if (status == RF_ERR_FORMAT)
        return rf_error_wrap(status, "cannot resume (to start afresh, use another --out)");
    if (status != RF_OK)
        return rf_error_wrap(status, "cannot resume from %s",
                             found.path.text[0] ? found.path.text : t->folder.path.text);
    RF_TRY(rf_resume_check_model(&t->job, t->folder.model.text, start->step));
    plan_steps(t, *start);
    if ((!t->planned_steps || start->ends_early) &&
        rf_run_folder_is_finished(&t->folder, start->step))
        t->outcome = RF_RUN_WAS_FINISHED;
    return RF_OK;
}

static rf_status set_variables(rf_trainer *t, const char *folder, rf_bookmark *start)
{
    RF_TRY(rf_memory_check(&t->job, &t->team, t->cluster));
    if (rf_value_is_valid(t->job.pace.reset))
        RF_TRY(rf_session_eval(t->session, t->job.pace.reset, NULL));
    RF_TRY(rf_run_folder_open(folder, &t->folder));
    const rf_setting *trace = rf_setting_find(t->config->root, "logging.trace");
    if (trace)
        RF_TRY(rf_output_path_check("--trace", trace->text,
                                    &(rf_protected){ t->config, .run = t->folder.path.text }));
    RF_TRY(rf_check_shared_folder(t->cluster, t->folder.path.text));
    RF_TRY(rf_saver_create(
        t->session,
        RF_OPTIONS(rf_saver_options, .variables = rf_job_variables(&t->job),
                   .n_variables = rf_job_count_variables(&t->job, RF_GLOBAL_VARIABLES),
                   .keep = rf_policy_keep(&t->policy), .background = true, .require_finite = true),
        &t->saver));
    return resume_or_start(t, start);
}

/* The others add zeros to what the chief found. */
static rf_status share_start(rf_trainer *t, rf_bookmark *start)
{
    double news[] = {
        (double)start->step,
        (double)start->position.epoch,
        (double)start->position.first,
        start->epoch_is_over,
        start->ends_early,
        t->outcome == RF_RUN_WAS_FINISHED,
    };
    RF_TRY(rf_collectives_sum(&t->team, news, RF_LENGTH(news)));
    start->step = (int64_t)news[0];
    start->position = (rf_position){ (int64_t)news[1], (int64_t)news[2] };
    start->epoch_is_over = news[3] > 0;
    start->ends_early = news[4] > 0;
    t->outcome = news[5] > 0 ? RF_RUN_WAS_FINISHED : RF_RUN_UNFINISHED;
    return rf_collectives_sum(&t->team, start->epoch_totals.at, t->job.n_totals);
}

/* What can go on while the data is being unpacked. */
static rf_status set_up_model(rf_trainer *t, const char *folder, rf_bookmark *start)
{
    RF_TRY(rf_job_begin(t->config, &t->job));
    RF_TRY(rf_check_data_fit(&t->job));
    RF_TRY(rf_unseen_rows_open(&t->job, &t->unseen));
    RF_TRY(rf_policy_open(t));
    RF_TRY(rf_progress_create(t));
    RF_TRY(rf_session_create(t->job.graph, RF_OPTIONS(rf_session_options, .cluster = t->cluster),
                             &t->session));
    RF_TRY(rf_collectives_open(t->cluster, &t->team));
    return t->team.worker == 0 ? set_variables(t, folder, start) : RF_OK;
}

static rf_status watch_folder(rf_trainer *t, void *unused)
{
    (void)unused;
    double now = rf_now();
    if (now < t->folder.looked_at + FOLDER_LOOK_SECONDS)
        return RF_OK;
    t->folder.looked_at = now;
    return rf_run_folder_check_owned(&t->folder);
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

static rf_status set_up(rf_trainer *t, const char *folder)
{
    rf_bookmark start = { 0 };
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, set_up_model(t, folder, &start));
    RF_TRY(rf_dataset_wait(&t->job.data)); /* first, since a damaged file may be the cause */
    RF_TRY(rf_failure_raise(&failure));
    RF_TRY(rf_agree_on_data(&t->team, &t->job.data));
    if (t->team.worker == 0) {
        RF_TRY(rf_resume_identify(&t->job, t->saver));
        RF_TRY(rf_unseen_rows_describe(&t->unseen, t->saver));
    }
    RF_TRY(share_start(t, &start)); /* after which every check has passed on every worker */
    go_to(t, &start);
    if (t->outcome == RF_RUN_WAS_FINISHED)
        return RF_OK;
    if (t->team.worker == 0) {
        RF_TRY(rf_run_folder_begin(&t->folder, t->config, t->cluster, start.step));
        RF_TRY(set_skipped_aside(t->folder.checkpoints.text, start.step));
    }
    RF_TRY(rf_progress_open(t));
    RF_TRY(rf_policy_add_callbacks(t));
    if (t->team.worker == 0)
        RF_TRY(rf_trainer_listen(t, RF_OPTIONS(rf_callbacks, .on_step = watch_folder)));
    t->n_own_callbacks = t->callbacks.count;
    return rf_collectives_sum(&t->team, NULL, 0);
}

rf_status rf_trainer_open(const rf_config *config, rf_cluster *cluster, const char *folder,
                          double launched_at, rf_trainer *t)
{
    *t = (rf_trainer){ .config = config, .cluster = cluster, .launched_at = launched_at };
    rf_status status = set_up(t, folder);
    if (status != RF_OK) /* now, since the caller may abort the job without closing the trainer */
        rf_run_folder_close(&t->folder);
    return status;
}

static rf_status load_config(rf_trainer *t, const char *path, const rf_trainer_options *options,
                             rf_pool *pool)
{
    size_t count = options->n_settings;
    if (count)
        RF_REQUIRE(options->settings);
    rf_override *overrides = rf_pool_alloc(pool, count + 1, sizeof *overrides);
    const char *layout =
        rf_pool_format(pool, "{workers: %d, ps: %d}", rf_cluster_workers(t->cluster),
                       rf_cluster_servers(t->cluster));
    if (!overrides || !layout)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const char *setting = options->settings[i], *equals = setting ? strchr(setting, '=') : NULL;
        if (!equals)
            return rf_error(RF_ERR_ARGUMENT, "setting %zu is not KEY=VALUE", i);
        const char *key = rf_pool_format(pool, "%.*s", (int)(equals - setting), setting);
        if (!key)
            return RF_ERR_MEMORY;
        overrides[i] = (rf_override){ setting, key, equals + 1 };
    }
    overrides[count] = (rf_override){ "the cluster", "cluster", layout };
    return rf_config_load(path, overrides, count + 1, &t->own_config);
}

rf_status rf_trainer_create(rf_cluster *cluster, const char *config, const char *folder,
                            const rf_trainer_options *options, rf_trainer **out)
{
    RF_REQUIRE(cluster);
    RF_REQUIRE(config);
    RF_REQUIRE(folder);
    RF_REQUIRE(out);
    if (!rf_cluster_is_worker(cluster))
        return rf_error(RF_ERR_STATE, "rank %d is a server, and only workers have trainers",
                        rf_cluster_rank(cluster));
    rf_trainer_options chosen;
    RF_TRY(rf_options_read(options, &chosen, sizeof chosen));
    rf_trainer *t = rf_alloc(1, sizeof *t);
    if (!t)
        return RF_ERR_MEMORY;
    *t = (rf_trainer){ .config = &t->own_config, .cluster = cluster, .launched_at = rf_now() };
    rf_pool pool = { 0 };
    locale_t earlier = enter_c_locale();
    rf_status status = load_config(t, config, &chosen, &pool);
    rf_pool_release(&pool);
    if (status == RF_OK)
        status = set_up(t, folder);
    leave_c_locale(earlier);
    if (status == RF_OK)
        *out = t;
    else
        rf_trainer_destroy(t);
    return status;
}

void rf_trainer_destroy(rf_trainer *trainer)
{
    locale_t earlier = enter_c_locale();
    if (trainer)
        rf_trainer_close(trainer);
    leave_c_locale(earlier);
    free(trainer);
}

void rf_trainer_close(rf_trainer *t)
{
    rf_progress_close(t);
    rf_saver_destroy(t->saver);
    rf_save_series_release(&t->policy.weights);
    rf_session_destroy(t->session);
    rf_collectives_close(&t->team);
    rf_unseen_rows_release(&t->unseen);
    rf_job_close(&t->job);
    rf_run_folder_close(&t->folder);
    free(t->callbacks.at);
    rf_config_release(&t->own_config);
}

/* The summary comes last, so a folder that has it has everything. */
static rf_status write_results(rf_trainer *t, double seconds)
{
    t->has_ended = true;
    RF_TRY(rf_trainer_save(t));
    RF_TRY(rf_saver_wait(t->saver));
    RF_TRY(rf_run_folder_check_owned(&t->folder));
    if (t->outcome == RF_RUN_FINISHED)
        RF_TRY(
            rf_model_write(t->folder.checkpoints.text, rf_trainer_step(t), t->folder.model.text));

    double peak_bytes = 0;
    RF_TRY(rf_collectives_peak_bytes(&t->team, &peak_bytes));
    int64_t examples = rf_schedule_examples(&t->schedule, t->steps_done);
    const rf_summary summary = {
        .finished = t->outcome == RF_RUN_FINISHED,
        .stopped_early = t->ends_early,
        .global_step = t->earlier_steps + t->steps_done,
        .examples = examples,
        .examples_per_s = (double)examples / seconds,
        .startup_s = t->began_at - t->launched_at,
        .has_staleness = t->config->async,
        .mean_staleness = t->job.pace.mean_staleness,
        .max_staleness = t->job.pace.most_staleness,
        .has_backups = t->config->backup_workers > 0,
        .dropped_examples = examples - t->job.pace.examples_used,
        .peak_rss_mb = peak_bytes / (1 << 20),
        .scores = rf_progress_scores(t),
        .time = rf_progress_time_report(t),
    };
    return rf_run_folder_write_summary(&t->folder, t->config, t->cluster, &summary);
}

static rf_status run(rf_trainer *t)
{
    t->began_at = rf_now();
    RF_TRY(rf_trainer_notify(t, RF_ON_BEGIN));
    RF_TRY(rf_trainer_loop(t));
    double seconds = rf_progress_seconds(t);

    if ((t->ends_early || t->steps_done == t->planned_steps) && !t->epoch_is_over) {
        RF_TRY(rf_policy_restore_best(t));
        RF_TRY(rf_trainer_validate(t, false));
        if (!rf_trainer_owes_evaluation(t))
            t->outcome = RF_RUN_FINISHED;
    }
    RF_TRY(rf_trainer_notify(t, RF_ON_END));
    return t->team.worker == 0 ? write_results(t, seconds) : RF_OK;
}

rf_status rf_trainer_run(rf_trainer *trainer)
{
    RF_REQUIRE(trainer);
    rf_trainer *t = trainer;
    if (t->has_run)
        return rf_error(RF_ERR_STATE, "a trainer runs once; create another to go on");
    t->has_run = true;
    if (t->outcome == RF_RUN_WAS_FINISHED)
        return RF_OK;
    t->callers_locale = enter_c_locale();
    rf_status status = run(t);
    if (status == RF_ERR_IO && t->saver && rf_run_folder_check_owned(&t->folder) != RF_OK)
        status = RF_ERR_STATE; /* whose message gives the cause */
    leave_c_locale(t->callers_locale);
    return status;
}
