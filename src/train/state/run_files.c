#include "train/state/run_files.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"

const rf_run_file rf_run_files[] = {
    { RF_RUN_MODEL_FILE, .has_weights = true },
    { RF_RUN_BEST_FILE, .has_weights = true },
    { RF_RUN_WEIGHTS_FOLDER, .has_weights = true },
    { .name = RF_RUN_CHECKPOINTS_FOLDER },
    { .name = RF_RUN_CONFIG_FILE },
    { .name = RF_RUN_RANKS_FILE },
    { .name = RF_RUN_LOG_FILE },
    { .name = RF_RUN_SUMMARY_FILE },
    { .name = RF_RUN_EVENTS_FOLDER },
    { .name = RF_RUN_LOCK_FILE },
    { 0 },
};

static bool lists_ranks(const char *folder)
{
    rf_path path;
    if (rf_path_format(&path, "%s/" RF_RUN_RANKS_FILE, folder) != RF_OK ||
        rf_path_is_stream(path.text))
        return false;
    json_t *ranks = json_load_file(path.text, 0, NULL), *first = json_array_get(ranks, 0);
    bool is_ours = json_object_get(first, "role") && json_object_get(first, "pid");
    json_decref(ranks);
    return is_ours;
}

static bool has_checkpoints(const char *folder)
{
    rf_path prefix, path;
    rf_steps steps;
    if (rf_path_format(&prefix, "%s/" RF_RUN_CHECKPOINT_PREFIX, folder) != RF_OK ||
        rf_folders_list(prefix.text, &steps) != RF_OK)
        return false;
    bool found = false;
    for (size_t i = 0; i < steps.count && !found; i++)
        if (rf_folders_path(prefix.text, steps.at[i], &path) == RF_OK)
            (void)rf_folder_is_checkpoint(path.text, &found);
    free(steps.at);
    return found;
}

bool rf_folder_is_run(const char *path)
{
    return lists_ranks(path) || has_checkpoints(path);
}

/* Whether it is anything but missing or an empty folder. */
static bool holds_something(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return lstat(path, &(struct stat){ 0 }) == 0;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));)
        found = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return found;
}

rf_status rf_run_files_check_fresh(const char *folder, const char *config)
{
    bool is_run = rf_folder_is_run(folder);
    for (const rf_run_file *file = rf_run_files; file->name; file++) {
        rf_path path;
        RF_TRY(rf_path_format(&path, "%s/%s", folder, file->name));
        if (strcmp(file->name, RF_RUN_LOCK_FILE) == 0 || !holds_something(path.text))
            continue;
        if (file->has_weights)
            return rf_error(
                RF_ERR_EXISTS,
                "%s already exists, and with no checkpoint to go on from, the run would "
                "start afresh and replace that model; use another --out, with "
                "train.init_from to start from it, or remove it",
                path.text);
        if (!is_run && rf_path_is_same(path.text, config))
            return rf_error(RF_ERR_EXISTS,
                            "the run would replace its own config, %s; use another --out",
                            path.text);
        if (!is_run)
            return rf_error(RF_ERR_EXISTS,
                            "%s is not a run folder, and a run would overwrite the %s that is "
                            "already there; use another --out, or move that away",
                            folder, file->name);
    }
    return RF_OK;
}
