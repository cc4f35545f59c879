#include "train/report/history.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "train/state/run_folder.h"

#define MAX_LINE ((size_t)1 << 16)
#define MAX_TRACKS 64
/* A log this fresh is taken for a live run's, as not every file system shares its locks. */
#define FRESH_SECONDS 10

static rf_track *find_track(const rf_history *h, const char *name)
{
    for (size_t i = 0; i < h->tracks.count; i++)
        if (strcmp(h->tracks.at[i].name, name) == 0)
            return &h->tracks.at[i];
    return NULL;
}

const rf_track *rf_history_track(const rf_history *h, const char *name)
{
    const rf_track *track = find_track(h, name);
    return track && track->points.count ? track : NULL;
}

void rf_history_release(rf_history *h)
{
    for (size_t i = 0; i < h->tracks.count; i++) {
        free(h->tracks.at[i].name);
        free(h->tracks.at[i].points.at);
    }
    free(h->tracks.at);
    free(h->last_line);
    const char *folder = h->folder;
    memset(h, 0, sizeof *h);
    h->folder = folder;
}

/* ---- One line ---- */

static rf_status add_value(rf_history *h, const json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        return RF_OK;
    rf_track *track = find_track(h, key);
    if (!track && h->tracks.count == MAX_TRACKS)
        return rf_error(RF_ERR_FORMAT, "the log in %s has more than %d quantities", h->folder,
                        MAX_TRACKS);
    if (!track) {
        char *name = rf_strdup(key);
        if (!name || !RF_PUSH(h->tracks, (rf_track){ .name = name })) {
            free(name);
            return RF_ERR_MEMORY;
        }
        track = &h->tracks.at[h->tracks.count - 1];
    }
    rf_point point = { h->step, rf_json_number_at(object, key) };
    return RF_PUSH(track->points, point) ? RF_OK : RF_ERR_MEMORY;
}

/* A step that is logged again replaces all from there on. */
static void go_to_step(rf_history *h, double step)
{
    h->step = step;
    for (size_t i = 0; i < h->tracks.count; i++) {
        rf_track *track = &h->tracks.at[i];
        while (track->points.count && track->points.at[track->points.count - 1].x >= step)
            track->points.count--;
    }
}

static rf_status add_entry(rf_history *h, const json_t *entry)
{
    go_to_step(h, rf_json_number_at(entry, "step"));
    h->epoch = rf_json_number_at(entry, "epoch");
    RF_TRY(add_value(h, entry, "loss"));
    json_t *metrics = json_object_get(entry, "metrics");
    for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at))
        RF_TRY(add_value(h, metrics, json_object_iter_key(at)));
    RF_TRY(add_value(h, entry, RF_HISTORY_RATE));
    return add_value(h, entry, RF_HISTORY_SPEED);
}

static rf_status add_line(rf_history *h, const char *line, size_t length)
{
    json_t *entry =
        length <= MAX_LINE ? json_loadb(line, length, JSON_DECODE_INT_AS_REAL, NULL) : NULL;
    rf_status status = RF_OK;
    if (rf_json_number_at(entry, "step") >= 0)
        status = add_entry(h, entry);
    else
        h->damaged_lines++;
    json_decref(entry);
    return status;
}

/* ---- The log ---- */

/* If so, the stream is left where we stopped. */
static bool has_only_grown(const rf_history *h, FILE *log)
{
    if (fseeko(log, (off_t)(h->bytes_read - h->last_length), SEEK_SET) != 0)
        return false;
    for (size_t i = 0; i < h->last_length; i++)
        if (getc(log) != (unsigned char)h->last_line[i])
            return false;
    return true;
}

static rf_status read_log(rf_history *h, FILE *log, const char *path)
{
    if (!has_only_grown(h, log)) {
        rf_history_release(h);
        rewind(log);
    }
    rf_status status = RF_OK;
    while (status == RF_OK) {
        char *line = NULL;
        size_t capacity = 0;
        ssize_t length = getline(&line, &capacity, log);
        if (length <= 0 || line[length - 1] != '\n') {
            free(line);
            break;
        }
        free(h->last_line);
        h->last_line = line;
        h->last_length = (size_t)length;
        h->bytes_read += h->last_length;
        status = add_line(h, line, h->last_length);
    }
    return ferror(log) ? rf_error_errno(RF_ERR_IO, "cannot read %s", path) : status;
}

/* `log` is NULL if there is none. */
static rf_run_state find_state(const char *folder, const struct stat *log)
{
    if (rf_run_folder_is_in_use(folder))
        return RF_STATE_RUNNING;
    json_t *summary = NULL;
    rf_run_state state = RF_STATE_ABSENT;
    if (rf_run_folder_read_summary(folder, &summary) == RF_OK) {
        state = json_is_false(json_object_get(summary, "finished")) ? RF_STATE_STOPPED
                                                                    : RF_STATE_FINISHED;
    } else if (log) {
        bool is_fresh = fabs(difftime(time(NULL), log->st_mtime)) < FRESH_SECONDS;
        state = is_fresh ? RF_STATE_RUNNING : RF_STATE_INTERRUPTED;
    }
    json_decref(summary);
    return state;
}

rf_status rf_history_update(rf_history *h)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/%s", h->folder, RF_RUN_LOG_FILE));
    struct stat facts;
    bool has_log = stat(path.text, &facts) == 0;
    if (!has_log && errno != ENOENT && errno != ENOTDIR)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", path.text);
    if (has_log && !S_ISREG(facts.st_mode))
        return rf_error(RF_ERR_IO, "cannot read %s: it is not a regular file", path.text);

    /* In this order, a run that is seen to have ended is seen with its last line. */
    rf_run_state state = find_state(h->folder, has_log ? &facts : NULL);
    rf_status status = RF_OK;
    FILE *log = has_log ? fopen(path.text, "re") : NULL;
    if (log) {
        status = read_log(h, log, path.text);
        fclose(log);
    } else if (has_log && errno != ENOENT) {
        status = rf_error_errno(RF_ERR_IO, "cannot read %s", path.text);
    } else {
        rf_history_release(h);
    }
    h->state = state;
    return status;
}
