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
#include "rankflow/checkpoint.h"

/* What surrounds NAME-STEP in a folder's name, at each stage of its life. */
typedef struct {
    const char *before, *after;
} stage;

static const stage drafted = { ".", ".partial" }, committed = { "", "" }, retired = { ".", ".old" };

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
    return staged_path(prefix, step, committed, out);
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

bool rf_folder_is_checkpoint(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder) /* one that we may not read must be reported, not passed over */
        return errno != ENOENT && errno != ENOTDIR;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = strcmp(entry->d_name, RF_INDEX_FILE) == 0 ||
                fnmatch("shard-[0-9]*.h5", entry->d_name, 0) == 0;
    closedir(folder);
    return found;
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

/* The caller frees steps->at, even on failure. */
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
    return status;
}

static int highest_first(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x < y) - (x > y);
}

rf_status rf_folders_list(const char *prefix, rf_steps *steps)
{
    rf_steps found = { 0 };
    rf_status status = find_steps(prefix, committed, &found);
    size_t kept = 0;
    for (size_t i = 0; status == RF_OK && i < found.count; i++) {
        rf_path path;
        status = rf_folders_path(prefix, found.at[i], &path);
        if (status == RF_OK && rf_folder_is_checkpoint(path.text))
            found.at[kept++] = found.at[i];
    }
    if (status != RF_OK) {
        free(found.at);
        return status;
    }
    found.count = kept;
    if (kept)
        qsort(found.at, kept, sizeof *found.at, highest_first);
    *steps = found;
    return RF_OK;
}

rf_status rf_checkpoint_latest(const char *prefix, char *path, size_t size)
{
    RF_REQUIRE(prefix);
    RF_REQUIRE(path);
    RF_TRY(rf_folders_check_prefix(prefix));
    rf_steps steps;
    RF_TRY(rf_folders_list(prefix, &steps));
    rf_path latest;
    rf_status status = steps.count
                           ? rf_folders_path(prefix, steps.at[0], &latest)
                           : rf_error(RF_ERR_NOT_FOUND, "there is no checkpoint %s-STEP", prefix);
    free(steps.at);
    RF_TRY(status);
    size_t needed = strlen(latest.text) + 1;
    if (needed > size)
        return rf_error(RF_ERR_ARGUMENT, "the path %s needs %zu bytes, and there is room for %zu",
                        latest.text, needed, size);
    memcpy(path, latest.text, needed);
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

/* Removal takes many steps, so a checkpoint first loses its name in one. */
static rf_status retire(const char *prefix, int64_t step)
{
    rf_path path, old;
    RF_TRY(rf_folders_path(prefix, step, &path));
    RF_TRY(staged_path(prefix, step, retired, &old));
    RF_TRY(rf_path_remove(old.text));
    if (rename(path.text, old.text) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot rename %s to %s", path.text, old.text);
    return RF_OK;
}

rf_status rf_folders_begin(const char *prefix, int64_t step, rf_path *draft)
{
    RF_TRY(remove_all(prefix, drafted));
    RF_TRY(staged_path(prefix, step, drafted, draft));
    return rf_folder_create(draft->text);
}

/* Where the file system can swap two folders, there is no moment without a checkpoint. */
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
    RF_TRY(retire(prefix, step));
    return rf_path_commit(draft, path);
}

/* Later steps do not count. They are from a run that this one went back on, perhaps because they
 * are damaged, and must not crowd out the checkpoints that it is making. */
static rf_status retire_oldest(const char *prefix, int64_t step, int keep)
{
    rf_steps steps;
    RF_TRY(rf_folders_list(prefix, &steps));
    rf_status status = RF_OK;
    for (size_t i = 0, seen = 0; status == RF_OK && i < steps.count; i++)
        if (steps.at[i] <= step && ++seen > (size_t)keep)
            status = retire(prefix, steps.at[i]);
    free(steps.at);
    return status;
}

rf_status rf_folders_commit(const char *prefix, int64_t step, const char *draft, int keep)
{
    rf_path path;
    RF_TRY(rf_folders_path(prefix, step, &path));
    RF_TRY(rf_folder_is_checkpoint(path.text) ? replace(prefix, step, draft, path.text)
                                              : rf_path_commit(draft, path.text));
    if (keep)
        RF_TRY(retire_oldest(prefix, step, keep));
    return remove_all(prefix, retired);
}
