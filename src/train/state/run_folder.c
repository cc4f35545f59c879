#include "train/state/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "runtime/rank/cluster.h"

#define WATCH_SECONDS 0.5 /* between checks that the folder is still ours */
#define MAX_SUMMARY_BYTES ((size_t)1 << 16)

static rf_status path_of(const rf_run_folder *folder, const char *name, rf_path *out)
{
    return rf_path_format(out, "%s/%s", folder->path.text, name);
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

/* Puts a copy in a file's place, so that whoever has it open no longer reaches it. */
static rf_status renew(const char *path)
{
    if (!rf_path_exists(path) || rf_path_is_stream(path))
        return RF_OK;
    char *bytes = NULL;
    size_t size = 0;
    RF_TRY(rf_file_read(path, SIZE_MAX / 2, &bytes, &size));
    rf_status status = rf_file_replace(path, RF_REPLACE_LINKS, bytes, size);
    free(bytes);
    return status;
}

static int is_event_file(const struct dirent *entry)
{
    return fnmatch("events.out.tfevents.*.rankflow", entry->d_name, 0) == 0;
}

/* Each launch begins a file whose name sorts last. */
static rf_status renew_events(const rf_run_folder *folder)
{
    rf_path path;
    RF_TRY(path_of(folder, RF_RUN_EVENTS_FOLDER, &path));
    struct dirent **names = NULL;
    int count = scandir(path.text, &names, is_event_file, alphasort);
    rf_status status = RF_OK;
    if (count > 0)
        status = rf_path_format(&path, "%s/%s", path.text, names[count - 1]->d_name);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return status == RF_OK && count > 0 ? renew(path.text) : status;
}

/* The chief of an earlier attempt may live on, and hold the lock, on a host that is cut off or
 * frozen. From now on it fails rf_run_folder_check_owned(). Until it looks, it logs to files that
 * have no name. Its draft of a checkpoint is removed before the first step, like any other. */
static rf_status take_over(const rf_run_folder *folder, rf_attempt attempt)
{
    const rf_attempt holder = rf_folder_lock_last_holder(folder->path.text);
    if (!attempt.number || holder.launcher != attempt.launcher)
        return RF_OK;
    if (holder.number > attempt.number)
        return rf_error(RF_ERR_STATE, "the job has been restarted without this rank");
    rf_path ranks, log;
    RF_TRY(path_of(folder, RF_RUN_RANKS_FILE, &ranks));
    RF_TRY(path_of(folder, RF_RUN_LOG_FILE, &log));
    RF_TRY(renew(ranks.text));
    RF_TRY(renew(log.text));
    RF_TRY(renew_events(folder));
    return rf_folder_lock_break(folder->path.text);
}

rf_status rf_run_folder_open(const char *path, rf_attempt attempt, rf_run_folder *folder)
{
    RF_TRY(rf_path_absolute(NULL, path, &folder->path));
    RF_TRY(path_of(folder, RF_RUN_CHECKPOINT_PREFIX, &folder->checkpoints));
    RF_TRY(path_of(folder, RF_RUN_MODEL_FILE, &folder->model));
    rf_path checkpoints;
    RF_TRY(rf_path_parent(folder->checkpoints.text, &checkpoints));
    RF_TRY(check_writable(folder->path.text));
    RF_TRY(check_writable(checkpoints.text));
    RF_TRY(take_over(folder, attempt));
    return rf_folder_lock_take(folder->path.text, attempt, &folder->lock);
}

void rf_run_folder_close(rf_run_folder *folder)
{
    rf_log_file_close(&folder->log);
    rf_folder_lock_release(&folder->lock, folder->ranks != NULL);
    if (folder->ranks)
        fclose(folder->ranks);
    folder->ranks = NULL;
}

/* Every launch replaces ranks.json as it begins, so that file tells whose the folder is. */
rf_status rf_run_folder_check_owned(const rf_run_folder *folder)
{
    rf_path ranks;
    RF_TRY(path_of(folder, RF_RUN_RANKS_FILE, &ranks));
    if (folder->ranks ? rf_path_is_open_as(ranks.text, fileno(folder->ranks))
                      : rf_folder_lock_is_in_place(&folder->lock))
        return RF_OK;
    return rf_error(RF_ERR_STATE,
                    "the run folder %s was removed, replaced or taken by another run, so this one "
                    "stops and writes nothing more",
                    folder->path.text);
}

rf_status rf_run_folder_watch(rf_run_folder *folder)
{
    double now = rf_now();
    if (now < folder->checked_at + WATCH_SECONDS)
        return RF_OK;
    folder->checked_at = now;
    return rf_run_folder_check_owned(folder);
}

/* ---- Whole files ---- */

static rf_status write_file(const rf_run_folder *folder, const char *name, const char *text,
                            size_t size)
{
    rf_path path;
    RF_TRY(path_of(folder, name, &path));
    RF_TRY(rf_run_folder_check_owned(folder));
    return rf_file_replace(path.text, RF_REPLACE_LINKS, text, size);
}

static rf_status write_json(const rf_run_folder *folder, const char *name, json_t *value)
{
    char *text = NULL;
    RF_TRY(rf_json_format(value, RF_JSON_INDENTED, &text));
    size_t length = strlen(text);
    text[length] = '\n';
    rf_status status = write_file(folder, name, text, length + 1);
    free(text);
    return status;
}

static json_t *ranks_json(const rf_cluster *cluster)
{
    int workers = rf_cluster_workers(cluster);
    json_t *out = json_array();
    for (int rank = 0; rank < workers + rf_cluster_servers(cluster); rank++) {
        json_t *item = json_object();
        rf_json_set(&item, "rank", json_integer(rank));
        rf_json_set(&item, "role", rf_json_text(rank < workers ? "worker" : "ps"));
        rf_json_set(&item, "task", json_integer(rank < workers ? rank : rank - workers));
        rf_json_set(&item, "host", rf_json_text(rf_cluster_host(cluster, rank)));
        rf_json_set(&item, "pid", json_integer(rf_cluster_pid(cluster, rank)));
        rf_json_append(&out, item);
    }
    return out;
}

rf_status rf_run_folder_write_summary(const rf_run_folder *folder, json_t *summary)
{
    return write_json(folder, RF_RUN_SUMMARY_FILE, summary);
}

rf_status rf_run_folder_read_summary(const char *path, json_t **out)
{
    rf_path file;
    RF_TRY(rf_path_format(&file, "%s/%s", path, RF_RUN_SUMMARY_FILE));
    char *bytes = NULL;
    size_t size = 0;
    RF_TRY(rf_file_read(file.text, MAX_SUMMARY_BYTES, &bytes, &size));
    json_error_t error;
    *out = json_loadb(bytes, size, 0, &error);
    free(bytes);
    return *out ? RF_OK : rf_error(RF_ERR_FORMAT, "%s:%d: %s", file.text, error.line, error.text);
}

bool rf_run_folder_is_finished(const rf_run_folder *folder, int64_t step)
{
    json_t *summary = NULL;
    bool finished = rf_run_folder_read_summary(folder->path.text, &summary) == RF_OK &&
                    json_is_true(json_object_get(summary, "finished")) &&
                    rf_json_number_at(summary, "global_step") == (double)step;
    json_decref(summary);
    return finished && rf_path_exists(folder->model.text);
}

/* ---- The log ---- */

/* Finds the end of the whole lines up to `step`. A killed run may have left later ones, and half
 * of one. A damaged line does not take the lines after it along. */
static off_t measure_log(rf_run_folder *folder, FILE *log, int64_t step)
{
    off_t kept = 0;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length;
         (length = getline(&line, &capacity, log)) > 0 && line[length - 1] == '\n';) {
        json_t *entry = json_loadb(line, (size_t)length, 0, NULL);
        double logged = rf_json_number_at(entry, "step");
        bool has_validation = json_object_get(json_object_get(entry, "metrics"), "val_loss");
        json_decref(entry);
        if (logged > (double)step)
            break;
        if (!(logged >= 0))
            continue;
        folder->logged_step = (int64_t)logged;
        folder->logged_validation = has_validation;
        kept = ftello(log);
        folder->line_start = kept - length;
    }
    free(line);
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

static void write_number(FILE *log, const char *before, const char *name, double value)
{
    if (isfinite(value))
        fprintf(log, "%s\"%s\": %.9g", before, name, value);
    else
        fprintf(log, "%s\"%s\": null", before, name);
}

/* This line is written between steps, which allocate nothing, and jansson cannot write without
 * allocating. The names of scores are made of identifiers, so they need no escapes. */
static rf_status append_line(rf_run_folder *folder, const rf_log_line *line)
{
    if (line->step == folder->logged_step)
        RF_TRY(rf_log_file_cut(&folder->log, folder->line_start));
    folder->line_start = folder->log.whole;
    FILE *log = folder->log.stream;
    fprintf(log, "{\"step\": %" PRId64 ", \"epoch\": %" PRId64, line->step, line->epoch);
    write_number(log, ", ", "loss", line->scores.at[0].value);
    fputs(", \"metrics\": {", log);
    for (size_t i = 1; i < line->scores.count; i++)
        write_number(log, i > 1 ? ", " : "", line->scores.at[i].name, line->scores.at[i].value);
    write_number(log, "}, ", "examples_per_s", line->examples_per_s);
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

static rf_status remove_drafts(const rf_run_folder *folder)
{
    for (const rf_run_file *file = rf_run_files; file->name; file++) {
        rf_path draft;
        RF_TRY(rf_path_format(&draft, "%s/%s" RF_DRAFT_SUFFIX, folder->path.text, file->name));
        unlink(draft.text);
    }
    return RF_OK;
}

/* ranks.json comes first, since it is what makes the folder a run's. */
rf_status rf_run_folder_begin(rf_run_folder *folder, const rf_config *config,
                              const rf_cluster *cluster, int64_t step)
{
    rf_path ranks, checkpoints, summary;
    RF_TRY(path_of(folder, RF_RUN_RANKS_FILE, &ranks));
    RF_TRY(path_of(folder, RF_RUN_CHECKPOINTS_FOLDER, &checkpoints));
    RF_TRY(path_of(folder, RF_RUN_SUMMARY_FILE, &summary));
    RF_TRY(rf_run_folder_check_owned(folder));
    RF_TRY(remove_drafts(folder));
    RF_TRY(write_json(folder, RF_RUN_RANKS_FILE, ranks_json(cluster)));
    folder->ranks = fopen(ranks.text, "re");
    if (!folder->ranks)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", ranks.text);
    RF_TRY(rf_folder_create(checkpoints.text));
    rf_warn_once(open_log(folder, step), &folder->has_warned);
    RF_TRY(rf_path_remove(summary.text));
    return write_file(folder, RF_RUN_CONFIG_FILE, config->text, strlen(config->text));
}
