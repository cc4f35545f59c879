#include "checkpoint/folders.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "checkpoint/format.h"
#include "checkpoint/pin.h"

/* What surrounds NAME-STEP in a name, at each stage of its life. `after` may be a pattern. */
typedef struct {
    const char *before, *after;
} stage;

static const stage drafted = { ".", ".*partial" }, committed = { "", "" };
static const stage retired = { ".", ".old" };
static const stage replaced = { ".", ".replaced" }; /* counts until its successor is in place */
static const stage model_file = { "", ".h5" }, model_draft = { "", ".h5*" RF_DRAFT_SUFFIX };

static rf_status staged_path(const char *prefix, int64_t step, stage at, rf_path *out)
{
    const char *name = rf_path_name(prefix);
    return rf_path_format(out, "%.*s%s%s-%" PRId64 "%s", (int)(name - prefix), prefix, at.before,
                          name, step, at.after);
}

rf_status rf_folders_path(const char *prefix, int64_t step, rf_path *out)
{
    rf_path former;
    RF_TRY(staged_path(prefix, step, committed, out));
    RF_TRY(staged_path(prefix, step, replaced, &former));
    if (!rf_path_exists(out->text) && rf_path_exists(former.text))
        *out = former;
    return RF_OK;
}

rf_status rf_models_path(const char *prefix, int64_t step, rf_path *out)
{
    return staged_path(prefix, step, model_file, out);
}

rf_status rf_folders_check_prefix(const char *prefix)
{
    const char *name = rf_path_name(prefix);
    if (strspn(name, ".") == strlen(name))
        return rf_error(RF_ERR_ARGUMENT,
                        "the prefix \"%s\" must end in a name, as \"checkpoints/step\" does",
                        prefix);
    return RF_OK;
}

/* ---- Finding ---- */

static rf_status look_inside(const char *path, bool if_empty, bool *is_checkpoint)
{
    DIR *folder = opendir(path);
    *is_checkpoint = false;
    if (!folder && (errno == ENOENT || errno == ENOTDIR))
        return RF_OK;
    if (!folder)
        return rf_error_errno(RF_ERR_IO, "cannot list %s", path);
    bool found = false, empty = true;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        found = strcmp(entry->d_name, RF_INDEX_FILE) == 0 ||
                fnmatch("shard-[0-9]*.h5", entry->d_name, 0) == 0;
        empty &= strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    }
    closedir(folder);
    *is_checkpoint = found || (empty && if_empty);
    return RF_OK;
}

rf_status rf_folder_is_checkpoint(const char *path, bool *out)
{
    return look_inside(path, false, out);
}

bool rf_folder_may_be_checkpoint(const char *path)
{
    bool is_checkpoint;
    return look_inside(path, true, &is_checkpoint) != RF_OK || is_checkpoint;
}

/* The step in a name, or -1 if we would not have written it so. */
static int64_t step_of(const char *entry, const char *name, stage at)
{
    size_t start = strlen(at.before) + strlen(name) + 1;
    if (strlen(entry) <= start || !isdigit((unsigned char)entry[start]))
        return -1;
    char *rest = NULL;
    int64_t step = strtoll(entry + start, &rest, 10);
    rf_path stem;
    bool same = staged_path(name, step, (stage){ at.before, "" }, &stem) == RF_OK &&
                strlen(stem.text) == (size_t)(rest - entry) &&
                strncmp(stem.text, entry, strlen(stem.text)) == 0;
    return same && fnmatch(at.after, rest, 0) == 0 ? step : -1;
}

typedef rf_status visitor(const char *path, int64_t step, void *context);

static rf_status visit_all(const char *prefix, stage at, visitor *visit, void *context)
{
    rf_path parent, path;
    RF_TRY(rf_path_parent(prefix, &parent));
    DIR *folder = opendir(parent.text);
    if (!folder && (errno == ENOENT || errno == ENOTDIR))
        return RF_OK;
    if (!folder)
        return rf_error_errno(RF_ERR_IO, "cannot list %s", parent.text);
    rf_status status = RF_OK;
    for (const struct dirent *entry; status == RF_OK && (entry = readdir(folder));) {
        int64_t step = step_of(entry->d_name, rf_path_name(prefix), at);
        if (step < 0)
            continue;
        status = rf_path_format(&path, "%s/%s", parent.text, entry->d_name);
        if (status == RF_OK)
            status = visit(path.text, step, context);
    }
    closedir(folder);
    return status;
}

static rf_status add_step(const char *path, int64_t step, void *steps)
{
    (void)path;
    return RF_PUSH(*(rf_steps *)steps, step) ? RF_OK : RF_ERR_MEMORY;
}

static int compare_steps(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void sort_distinct(rf_steps *steps)
{
    if (!steps->count)
        return;
    qsort(steps->at, steps->count, sizeof *steps->at, compare_steps);
    size_t kept = 1;
    for (size_t i = 1; i < steps->count; i++)
        if (steps->at[i] != steps->at[kept - 1])
            steps->at[kept++] = steps->at[i];
    steps->count = kept;
}

rf_status rf_folders_list(const char *prefix, rf_steps *steps)
{
    rf_steps found = { 0 };
    rf_status status = visit_all(prefix, committed, add_step, &found);
    if (status == RF_OK)
        status = visit_all(prefix, replaced, add_step, &found);
    if (status != RF_OK) {
        free(found.at);
        return status;
    }
    sort_distinct(&found);
    *steps = found;
    return RF_OK;
}

/* ---- Renaming and removing ---- */

static rf_status move(const char *from, const char *to)
{
    rf_path parent;
    RF_TRY(rf_path_parent(to, &parent));
    if (rename(from, to) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot rename %s to %s", from, to);
    return rf_path_sync(parent.text);
}

static rf_status restage(const char *prefix, int64_t step, stage from, stage to)
{
    rf_path old, new;
    RF_TRY(staged_path(prefix, step, from, &old));
    RF_TRY(staged_path(prefix, step, to, &new));
    RF_TRY(rf_path_remove(new.text));
    return move(old.text, new.text);
}

/* For what has lost its name already. NFS keeps a folder while a file in it is open, which is no
 * reason to end a run: a later listing finds it again. */
static rf_status discard(const char *path, int64_t step, void *unused)
{
    (void)step, (void)unused;
    (void)rf_path_remove(path);
    return RF_OK;
}

/* Removal takes many steps, so a checkpoint first loses its name in one. */
static rf_status retire(const char *prefix, int64_t step, stage from, rf_pin *pin)
{
    rf_path path;
    rf_status status = restage(prefix, step, from, retired);
    rf_pin_release(pin);
    RF_TRY(status);
    RF_TRY(staged_path(prefix, step, retired, &path));
    return discard(path.text, step, NULL);
}

rf_status rf_folders_set_aside(const char *prefix, int64_t step, rf_path *out)
{
    rf_path path, first_choice;
    RF_TRY(rf_folders_path(prefix, step, &path));
    RF_TRY(staged_path(prefix, step, (stage){ "damaged-", "" }, &first_choice));
    *out = first_choice;
    for (int copy = 2; rf_path_exists(out->text); copy++)
        RF_TRY(rf_path_format(out, "%s.%d", first_choice.text, copy));
    return move(path.text, out->text);
}

/* Completes or undoes what replace() began. */
static rf_status settle(const char *former, int64_t step, void *prefix)
{
    (void)former;
    rf_path path;
    RF_TRY(staged_path(prefix, step, committed, &path));
    return rf_path_exists(path.text) ? retire(prefix, step, replaced, &(rf_pin){ 0 })
                                     : restage(prefix, step, replaced, committed);
}

/* There is no moment without a checkpoint, even where the file system cannot swap two folders. */
static rf_status replace(const char *prefix, int64_t step, const char *draft, const char *path)
{
#ifdef RENAME_EXCHANGE
    rf_path parent;
    RF_TRY(rf_path_parent(path, &parent));
    RF_TRY(rf_path_sync(draft));
    if (renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0) {
        RF_TRY(rf_path_sync(parent.text));
        return discard(draft, step, NULL);
    }
#endif
    RF_TRY(restage(prefix, step, committed, replaced));
    RF_TRY(rf_path_commit(draft, path));
    return retire(prefix, step, replaced, &(rf_pin){ 0 });
}

/* ---- A series of saves ---- */

static struct timespec time_of_change(const char *prefix)
{
    rf_path parent;
    struct stat info;
    bool found = rf_path_parent(prefix, &parent) == RF_OK && stat(parent.text, &info) == 0;
    return found ? info.st_ctim : (struct timespec){ 0 };
}

static rf_status add_checkpoint(const char *path, int64_t step, void *steps)
{
    return rf_folder_may_be_checkpoint(path) ? add_step(path, step, steps) : RF_OK;
}

static rf_status list_series(rf_save_series *series)
{
    char *prefix = series->prefix.text;
    if (series->of_models) {
        RF_TRY(visit_all(prefix, model_draft, discard, NULL));
        return visit_all(prefix, model_file, add_step, &series->steps);
    }
    RF_TRY(visit_all(prefix, replaced, settle, prefix));
    RF_TRY(visit_all(prefix, drafted, discard, NULL));
    RF_TRY(visit_all(prefix, retired, discard, NULL));
    return visit_all(prefix, committed, add_checkpoint, &series->steps);
}

rf_status rf_save_series_open(rf_save_series *series, const char *prefix)
{
    struct timespec before = series->changed_at, now = time_of_change(prefix);
    series->changed_at = (struct timespec){ 0 }; /* which a save that fails leaves so */
    if (before.tv_sec && before.tv_sec == now.tv_sec && before.tv_nsec == now.tv_nsec &&
        strcmp(prefix, series->prefix.text) == 0)
        return RF_OK;
    RF_TRY(rf_path_format(&series->prefix, "%s", prefix));
    series->steps.count = 0;
    RF_TRY(list_series(series));
    sort_distinct(&series->steps);
    return RF_OK;
}

void rf_save_series_release(rf_save_series *series)
{
    free(series->steps.at);
    *series = (rf_save_series){ 0 };
}

/* No draft's name is used twice. On NFS, a host that has cached the name would follow it to the
 * earlier folder, which is a checkpoint by now, and write its shard over that one's. */
rf_status rf_save_series_begin(const rf_save_series *series, int64_t step, rf_path *draft)
{
    uint64_t token = 0;
    if (getentropy(&token, sizeof token) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot make up a name for the draft");
    char ending[32];
    snprintf(ending, sizeof ending, ".%016" PRIx64 RF_DRAFT_SUFFIX, token);
    RF_TRY(staged_path(series->prefix.text, step, (stage){ drafted.before, ending }, draft));
    return rf_folder_create(draft->text);
}

rf_status rf_save_series_commit(const rf_save_series *series, int64_t step, const char *draft)
{
    rf_path path;
    RF_TRY(staged_path(series->prefix.text, step, committed, &path));
    bool replaces;
    RF_TRY(rf_folder_is_checkpoint(path.text, &replaces));
    return replaces ? replace(series->prefix.text, step, draft, path.text)
                    : rf_path_commit(draft, path.text);
}

static bool is_spared(int64_t step, const rf_spared *spared)
{
    for (size_t i = 0; i < spared->count; i++)
        if (spared->steps[i] == step)
            return true;
    return false;
}

static rf_status remove_unless_pinned(const rf_save_series *series, int64_t step, bool *stays)
{
    const char *prefix = series->prefix.text;
    rf_path path;
    rf_pin pin;
    RF_TRY(staged_path(prefix, step, series->of_models ? model_file : committed, &path));
    *stays = false;
    if (!series->of_models && !rf_folder_may_be_checkpoint(path.text))
        return RF_OK;
    *stays = !rf_pin_exclude(path.text, &pin);
    if (*stays)
        return RF_OK;
    if (!series->of_models)
        return retire(prefix, step, committed, &pin);
    rf_status status = rf_path_remove(path.text);
    rf_pin_release(&pin);
    return status;
}

/* Gives the index of `step`, which is nearly always the last. */
static rf_status insert_step(rf_steps *steps, int64_t step, size_t *index)
{
    size_t i = steps->count;
    while (i && steps->at[i - 1] >= step)
        i--;
    *index = i;
    if (i < steps->count && steps->at[i] == step)
        return RF_OK;
    RF_TRY(add_step(NULL, step, steps));
    memmove(steps->at + i + 1, steps->at + i, (steps->count - 1 - i) * sizeof step);
    steps->at[i] = step;
    return RF_OK;
}

/* Later steps do not count. They are from a run that this one went back on, and must not crowd out
 * the checkpoints that it is making. */
rf_status rf_save_series_prune(rf_save_series *series, int64_t step, int keep,
                               const rf_spared *spared)
{
    rf_steps *steps = &series->steps;
    size_t index = 0, kept = 0;
    RF_TRY(insert_step(steps, step, &index));
    size_t too_old = keep && index >= (size_t)keep ? index + 1 - (size_t)keep : 0;
    for (size_t i = 0; i < too_old; i++) {
        bool stays = true;
        if (!is_spared(steps->at[i], spared))
            RF_TRY(remove_unless_pinned(series, steps->at[i], &stays));
        if (stays)
            steps->at[kept++] = steps->at[i];
    }
    if (kept < too_old)
        memmove(steps->at + kept, steps->at + too_old, (steps->count - too_old) * sizeof step);
    steps->count -= too_old - kept;
    series->changed_at = time_of_change(series->prefix.text);
    return RF_OK;
}
