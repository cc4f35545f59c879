#include "train/state/run_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/model.h"
#include "runtime/session/plan_stats.h"

#define LOCK_FILE ".lock"
#define CONFIG_FILE "config.yaml"
#define RANKS_FILE "ranks.json"
#define SUMMARY_FILE "summary.json"
#define LOG_LINE_START "{\"step\": "

#define LOCK_PATIENCE 1.5 /* seconds; the ranks of a killed mpirun take one to go */
#define MAX_SUMMARY_BYTES ((size_t)1 << 16)

static rf_status path_of(const rf_run_folder *folder, const char *name, rf_path *out)
{
    return rf_path_format(out, "%s/%s", folder->path.text, name);
}

/* The system drops the lock when its holder dies. A file system without locks goes unguarded. */
static rf_status lock(rf_run_folder *folder, bool create)
{
    rf_path path;
    RF_TRY(path_of(folder, LOCK_FILE, &path));
    if (folder->lock || (!create && !rf_path_exists(path.text)))
        return RF_OK;
    folder->lock = fopen(path.text, "ae");
    if (!folder->lock)
        return rf_error_errno(RF_ERR_IO, "cannot write to the run folder %s", folder->path.text);
    double deadline = rf_now() + LOCK_PATIENCE;
    while (flock(fileno(folder->lock), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (rf_now() > deadline)
            return rf_error(RF_ERR_STATE,
                            "the run folder %s is in use by another run; wait for it, or choose "
                            "another with --out",
                            folder->path.text);
        rf_sleep(0.05);
    }
    return RF_OK;
}

bool rf_run_folder_is_in_use(const char *path)
{
    rf_path lock_path;
    FILE *file = rf_path_format(&lock_path, "%s/%s", path, LOCK_FILE) == RF_OK
                     ? fopen(lock_path.text, "re")
                     : NULL;
    if (!file)
        return false;
    bool held = flock(fileno(file), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    fclose(file);
    return held;
}

static rf_status check_writable(const char *path)
{
    if (!rf_path_exists(path))
        return RF_OK;
    errno = ENOTDIR;
    if (!rf_path_is_folder(path) || access(path, W_OK | X_OK) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot write to the run folder %s", path);
    return RF_OK;
}

rf_status rf_run_folder_open(const char *path, rf_run_folder *folder)
{
    RF_TRY(rf_path_absolute(NULL, path, &folder->path));
    RF_TRY(path_of(folder, RF_RUN_CHECKPOINT_PREFIX, &folder->checkpoints));
    RF_TRY(path_of(folder, RF_RUN_MODEL_FILE, &folder->model));
    rf_path checkpoints;
    RF_TRY(rf_path_parent(folder->checkpoints.text, &checkpoints));
    RF_TRY(check_writable(folder->path.text));
    RF_TRY(check_writable(checkpoints.text));
    return lock(folder, false);
}

void rf_run_folder_close(rf_run_folder *folder)
{
    rf_log_file_close(&folder->log);
    if (folder->lock)
        fclose(folder->lock);
    folder->lock = NULL;
}

/* ---- Whole files ---- */

typedef struct {
    const rf_config *config;
    const rf_cluster *cluster;
    const rf_summary *summary;
} facts;

static rf_status write_file(const rf_run_folder *folder, const char *name,
                            void (*write)(FILE *, const facts *), facts about)
{
    rf_path path;
    RF_TRY(path_of(folder, name, &path));
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream)
        write(stream, &about);
    rf_status status = stream && fclose(stream) == 0
                           ? rf_file_write(path.text, text, size)
                           : rf_error_errno(RF_ERR_MEMORY, "cannot write %s", path.text);
    free(text);
    return status;
}

static void write_config(FILE *stream, const facts *about)
{
    fputs(about->config->text, stream);
}

static void write_ranks(FILE *stream, const facts *about)
{
    int workers = rf_cluster_workers(about->cluster);
    for (int rank = 0; rank < workers + rf_cluster_servers(about->cluster); rank++) {
        fprintf(stream, "%s  {\"rank\": %d, \"role\": \"%s\", \"task\": %d, \"host\": ",
                rank ? ",\n" : "[\n", rank, rank < workers ? "worker" : "ps",
                rank < workers ? rank : rank - workers);
        rf_write_json_string(stream, rf_cluster_host(about->cluster, rank));
        fprintf(stream, ", \"pid\": %d}", rf_cluster_pid(about->cluster, rank));
    }
    fputs("\n]\n", stream);
}

static void write_number(FILE *stream, const char *before, const char *name, double value)
{
    fprintf(stream, "%s\"%s\": ", before, name);
    rf_write_json_number(stream, value);
}

static void write_scores(FILE *stream, const rf_scores *scores, size_t first)
{
    fputs("\"metrics\": {", stream);
    for (size_t i = first; i < scores->count; i++)
        write_number(stream, i > first ? ", " : "", scores->at[i].name, scores->at[i].value);
    fputc('}', stream);
}

static void write_summary(FILE *stream, const facts *about)
{
    const rf_summary *summary = about->summary;
    const rf_config *config = about->config;
    fprintf(stream, "{\n  \"finished\": %s,\n", summary->finished ? "true" : "false");
    fprintf(stream, "  \"stopped_early\": %s,\n", summary->stopped_early ? "true" : "false");
    fprintf(stream, "  \"global_step\": %" PRId64 ",\n", summary->global_step);
    fprintf(stream, "  \"examples\": %" PRId64, summary->examples);
    write_number(stream, ",\n  ", "examples_per_s", summary->examples_per_s);
    write_number(stream, ",\n  ", "startup_s", summary->startup_s);
    write_number(stream, ",\n  ", "peak_rss_mb", summary->peak_rss_mb);
    fprintf(stream, ",\n  \"workers\": %d,\n  \"ps\": %s,\n", config->workers,
            rf_config_servers_json(config).text);
    fprintf(stream, "  \"mode\": \"%s\",\n  \"transport\": \"%s\",\n  ", config->mode,
            rf_cluster_transport(about->cluster));
    if (summary->has_staleness) {
        write_number(stream, "\"staleness\": {", "mean", summary->mean_staleness);
        fprintf(stream, ", \"max\": %" PRId64 "},\n  ", summary->max_staleness);
    }
    if (summary->has_backups)
        fprintf(stream, "\"dropped_examples\": %" PRId64 ",\n  ", summary->dropped_examples);
    write_scores(stream, &summary->scores, 0);
    if (summary->time.exists) {
        fputs(",\n  \"time\": ", stream);
        rf_time_report_write_json(&summary->time, stream);
    }
    fputs("\n}\n", stream);
}

rf_status rf_run_folder_write_summary(const rf_run_folder *folder, const rf_config *config,
                                      const rf_cluster *cluster, const rf_summary *summary)
{
    return write_file(folder, SUMMARY_FILE, write_summary, (facts){ config, cluster, summary });
}

rf_status rf_run_folder_read_summary(const char *path, rf_pool *pool, const char **text,
                                     rf_setting **tree)
{
    static const rf_origin origin = { .name = SUMMARY_FILE, .has_lines = true };
    rf_path file;
    RF_TRY(rf_path_format(&file, "%s/%s", path, SUMMARY_FILE));
    char *bytes = NULL;
    size_t size = 0;
    RF_TRY(rf_file_read(file.text, MAX_SUMMARY_BYTES, &bytes, &size));
    *text = rf_pool_copy(pool, bytes, size + 1, 1);
    free(bytes);
    return *text ? rf_settings_parse(pool, &origin, *text, size, tree) /* JSON is YAML */
                 : RF_ERR_MEMORY;
}

bool rf_run_folder_is_finished(const rf_run_folder *folder, int64_t step)
{
    rf_pool pool = { 0 };
    const char *text = NULL;
    rf_setting *tree = NULL;
    bool finished = false;
    if (rf_run_folder_read_summary(folder->path.text, &pool, &text, &tree) == RF_OK) {
        const rf_setting *flag = rf_setting_get(tree, "finished");
        const rf_setting *last_step = rf_setting_get(tree, "global_step");
        finished = flag && strcmp(flag->text, "true") == 0 && last_step &&
                   strtoll(last_step->text, NULL, 10) == step;
    }
    rf_pool_release(&pool);
    return finished && rf_path_exists(folder->model.text);
}

/* ---- The log ---- */

/* Finds the end of the whole lines up to `step`. A killed run may have left later ones, and half
 * of one. */
static off_t measure_log(rf_run_folder *folder, FILE *log, int64_t step)
{
    off_t kept = 0;
    char line[4096];
    size_t start = strlen(LOG_LINE_START);
    while (fgets(line, sizeof line, log) && strchr(line, '\n') &&
           strncmp(line, LOG_LINE_START, start) == 0 && strtoll(line + start, NULL, 10) <= step) {
        folder->logged_step = strtoll(line + start, NULL, 10);
        folder->logged_validation = strstr(line, "\"val_loss\"") != NULL;
        folder->line_start = kept;
        kept += (off_t)strlen(line);
    }
    return kept;
}

static rf_status open_log(rf_run_folder *folder, int64_t step)
{
    rf_path path;
    RF_TRY(path_of(folder, RF_RUN_LOG_FILE, &path));
    FILE *earlier = fopen(path.text, "re");
    off_t kept = earlier ? measure_log(folder, earlier, step) : 0;
    rf_status status = (earlier ? ferror(earlier) : errno != ENOENT)
                           ? rf_error_errno(RF_ERR_IO, "cannot read %s", path.text)
                           : RF_OK;
    if (earlier)
        fclose(earlier);
    return status == RF_OK ? rf_log_file_open(path.text, kept, &folder->log) : status;
}

static rf_status append_line(rf_run_folder *folder, const rf_log_line *line)
{
    if (line->step == folder->logged_step)
        RF_TRY(rf_log_file_cut(&folder->log, folder->line_start));
    folder->line_start = folder->log.whole;
    FILE *log = folder->log.stream;
    fprintf(log, LOG_LINE_START "%" PRId64 ", \"epoch\": %" PRId64, line->step, line->epoch);
    write_number(log, ", ", "loss", line->scores.at[0].value);
    fputs(", ", log);
    write_scores(log, &line->scores, 1);
    write_number(log, ", ", "examples_per_s", line->examples_per_s);
    write_number(log, ", ", "learning_rate", line->learning_rate);
    fputs("}\n", log);
    return rf_log_file_commit(&folder->log);
}

void rf_run_folder_log(rf_run_folder *folder, const rf_log_line *line)
{
    if (folder->log.stream)
        rf_warn_once(append_line(folder, line), &folder->has_warned);
    folder->logged_step = line->step;
    folder->logged_validation = line->has_validation;
}

/* ---- Beginning ---- */

/* Guards the user's own config.yaml, in a folder that is not yet a run's, from being replaced. */
static rf_status check_config_is_elsewhere(const rf_run_folder *folder, const rf_config *config)
{
    rf_path path;
    RF_TRY(path_of(folder, CONFIG_FILE, &path));
    struct stat ours, theirs;
    if (stat(path.text, &ours) == 0 && stat(config->root->origin->name, &theirs) == 0 &&
        ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
        return rf_error(RF_ERR_EXISTS,
                        "the run would replace its own config, %s; use another --out", path.text);
    return RF_OK;
}

rf_status rf_run_folder_begin(rf_run_folder *folder, const rf_config *config,
                              const rf_cluster *cluster, int64_t step)
{
    rf_path checkpoints, summary;
    RF_TRY(rf_path_parent(folder->checkpoints.text, &checkpoints));
    RF_TRY(path_of(folder, SUMMARY_FILE, &summary));
    if (!rf_path_exists(checkpoints.text))
        RF_TRY(check_config_is_elsewhere(folder, config));
    rf_status status = rf_folder_create(checkpoints.text);
    if (status != RF_OK)
        return rf_error_wrap(status, "cannot write to the run folder %s", folder->path.text);
    RF_TRY(lock(folder, true));
    rf_warn_once(open_log(folder, step), &folder->has_warned);
    RF_TRY(rf_path_remove(summary.text));
    const facts about = { config, cluster, NULL };
    RF_TRY(write_file(folder, CONFIG_FILE, write_config, about));
    return write_file(folder, RANKS_FILE, write_ranks, about);
}
