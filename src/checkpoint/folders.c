#include "checkpoint/folders.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "checkpoint/format.h"

/* What surrounds NAME-STEP in a folder's name, at each stage of its life. */
typedef struct {
    const char *before, *after;
} stage;

static const stage drafted = { ".", ".partial" }, committed = { "", "" }, retired = { ".", ".old" };
static const stage replaced = { ".", ".replaced" }; /* counts until its successor is in place */
static const stage model_file = { "", ".h5" }, model_draft = { "", ".h5.partial" };

static const char *base_name(const char *prefix)
{
    const char *slash = strrchr(prefix, '/');
    return slash ? slash + 1 : prefix;
}

static rf_status staged_path(const char *prefix, int64_t step, stage at, rf_path *out)
{
    const char *name = base_name(prefix);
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

rf_status rf_folders_check_prefix(const char *prefix)
{
    const char *name = base_name(prefix);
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

/* One that we may not read must be reported by whoever opens it, not passed over. */
static bool may_be_checkpoint(const char *path)
{
    bool is_checkpoint;
    return look_inside(path, true, &is_checkpoint) != RF_OK || is_checkpoint;
}

/* The step of a folder's name, or -1 if we would not have written it so. */
static int64_t step_of(const char *entry, const char *name, stage at)
{
    size_t start = strlen(at.before) + strlen(name) + 1;
    if (strlen(entry) <= start || !isdigit((unsigned char)entry[start]))
        return -1;
    int64_t step = strtoll(entry + start, NULL, 10);
    rf_path expected;
    bool same = staged_path(name, step, at, &expected) == RF_OK && !strcmp(expected.text, entry);
    return same ? step : -1;
}

static int highest_first(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x < y) - (x > y);
}

/* Adds to `steps`, and sorts them. The caller frees steps->at, even on failure. */
static rf_status find_steps(const char *prefix, stage at, rf_steps *steps)
{
    rf_path parent;
    RF_TRY(rf_path_parent(prefix, &parent));
    DIR *folder = opendir(parent.text);
    if (!folder && (errno == ENOENT || errno == ENOTDIR))
        return RF_OK;
    if (!folder)
        return rf_error_errno(RF_ERR_IO, "cannot list %s", parent.text);
    rf_status status = RF_OK;
    for (const struct dirent *entry; status == RF_OK && (entry = readdir(folder));) {
        int64_t step = step_of(entry->d_name, base_name(prefix), at);
        if (step >= 0 && !RF_PUSH(*steps, step))
            status = RF_ERR_MEMORY;
    }
    closedir(folder);
    if (steps->count)
        qsort(steps->at, steps->count, sizeof *steps->at, highest_first);
    return status;
}

rf_status rf_folders_list(const char *prefix, rf_steps *steps)
{
    rf_steps found = { 0 };
    rf_status status = find_steps(prefix, committed, &found);
    if (status == RF_OK)
        status = find_steps(prefix, replaced, &found);
    size_t kept = 0;
    for (size_t i = 0; status == RF_OK && i < found.count; i++) {
        rf_path path;
        status = rf_folders_path(prefix, found.at[i], &path);
        bool is_new = !kept || found.at[kept - 1] != found.at[i];
        if (status == RF_OK && is_new && may_be_checkpoint(path.text))
            found.at[kept++] = found.at[i];
    }
    if (status != RF_OK) {
        free(found.at);
        return status;
    }
    found.count = kept;
    *steps = found;
    return RF_OK;
}

/* ---- Committing and removing ---- */

static rf_status remove_all(const char *prefix, stage at)
{
    rf_steps steps = { 0 };
    rf_status status = find_steps(prefix, at, &steps);
    for (size_t i = 0; status == RF_OK && i < steps.count; i++) {
        rf_path path;
        status = staged_path(prefix, steps.at[i], at, &path);
        if (status == RF_OK)
            status = rf_path_remove(path.text);
    }
    free(steps.at);
    return status;
}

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
static rf_status settle_replaced(const char *prefix)
{
    rf_steps steps = { 0 };
    rf_status status = find_steps(prefix, replaced, &steps);
    for (size_t i = 0; status == RF_OK && i < steps.count; i++) {
        rf_path path;
        status = staged_path(prefix, steps.at[i], committed, &path);
        if (status == RF_OK)
            status = restage(prefix, steps.at[i], replaced,
                             rf_path_exists(path.text) ? retired : committed);
    }
    free(steps.at);
    return status;
}

rf_status rf_folders_begin(const char *prefix, int64_t step, rf_path *draft)
{
    RF_TRY(settle_replaced(prefix));
    RF_TRY(remove_all(prefix, drafted));
    RF_TRY(remove_all(prefix, retired));
    RF_TRY(staged_path(prefix, step, drafted, draft));
    return rf_folder_create(draft->text);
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
        return rf_path_remove(draft);
    }
#endif
    RF_TRY(restage(prefix, step, committed, replaced));
    RF_TRY(rf_path_commit(draft, path));
    return settle_replaced(prefix);
}

static bool is_spared(int64_t step, const rf_spared *spared)
{
    for (size_t i = 0; i < spared->count; i++)
        if (spared->steps[i] == step)
            return true;
    return false;
}

/* Later steps do not count. They are from a run that this one went back on, and must not crowd out
 * the checkpoints that it is making. Removal takes many steps, so each first loses its name in one.
 */
static rf_status retire_oldest(const char *prefix, int64_t step, int keep, const rf_spared *spared)
{
    rf_steps steps;
    RF_TRY(rf_folders_list(prefix, &steps));
    rf_status status = RF_OK;
    for (size_t i = 0, seen = 0; status == RF_OK && i < steps.count; i++)
        if (steps.at[i] <= step && ++seen > (size_t)keep && !is_spared(steps.at[i], spared))
            status = restage(prefix, steps.at[i], committed, retired);
    free(steps.at);
    return status;
}

rf_status rf_folders_commit(const char *prefix, int64_t step, const char *draft, int keep,
                            const rf_spared *spared)
{
    rf_path path;
    RF_TRY(staged_path(prefix, step, committed, &path));
    bool replaces;
    RF_TRY(rf_folder_is_checkpoint(path.text, &replaces));
    RF_TRY(replaces ? replace(prefix, step, draft, path.text) : rf_path_commit(draft, path.text));
    if (keep)
        RF_TRY(retire_oldest(prefix, step, keep, spared));
    return remove_all(prefix, retired);
}

/* ---- Model files ---- */

rf_status rf_models_path(const char *prefix, int64_t step, rf_path *out)
{
    return staged_path(prefix, step, model_file, out);
}

rf_status rf_models_prune(const char *prefix, int64_t step, int keep)
{
    rf_steps steps = { 0 };
    rf_status status = find_steps(prefix, model_file, &steps);
    for (size_t i = 0, seen = 0; status == RF_OK && i < steps.count; i++) {
        rf_path path;
        status = rf_models_path(prefix, steps.at[i], &path);
        if (status == RF_OK && steps.at[i] <= step && ++seen > (size_t)keep)
            status = rf_path_remove(path.text);
    }
    free(steps.at);
    RF_TRY(status);
    return remove_all(prefix, model_draft);
}
