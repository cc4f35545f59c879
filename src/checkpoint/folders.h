/* The folders PREFIX-STEP and the files PREFIX-STEP.h5: finding, committing and removing them. One
 * process at a time may save under a prefix. */
#ifndef RF_CHECKPOINT_FOLDERS_H
#define RF_CHECKPOINT_FOLDERS_H

#include <time.h>

#include "base/file.h"
#include "base/memory.h"

typedef RF_VECTOR(int64_t) rf_steps;

/* Whether it holds an index or a shard. Nothing else is ever replaced or removed. */
rf_status rf_folder_is_checkpoint(const char *path, bool *out);

/* Also true of one that is empty or cannot be read, which whoever opens it must report. */
bool rf_folder_may_be_checkpoint(const char *path);

/* Refuses a prefix that does not end in a name. */
rf_status rf_folders_check_prefix(const char *prefix);

/* The steps of all that is named as a checkpoint under `prefix`, in rising order. Release steps->at
 * with free(). */
rf_status rf_folders_list(const char *prefix, rf_steps *steps);

rf_status rf_folders_path(const char *prefix, int64_t step, rf_path *out);
rf_status rf_models_path(const char *prefix, int64_t step, rf_path *out);

/* Renames a checkpoint to damaged-NAME-STEP, or to a name like it that is free. */
rf_status rf_folders_set_aside(const char *prefix, int64_t step, rf_path *out);

/* ---- Saving ---- */

/* What a saver remembers of its prefix, so that a save costs the same however many are kept. The
 * folder is listed again only if something else has changed it. Empty when zeroed. */
typedef struct rf_save_series {
    bool of_models; /* files, rather than checkpoints */
    rf_path prefix;
    rf_steps steps;             /* rising */
    struct timespec changed_at; /* the folder's time after the latest save; zero to list it again */
} rf_save_series;

/* Comes before each save. Removes any drafts that were abandoned. */
rf_status rf_save_series_open(rf_save_series *series, const char *prefix);
void rf_save_series_release(rf_save_series *series);

/* Makes an empty, hidden folder to write a checkpoint in. */
rf_status rf_save_series_begin(const rf_save_series *series, int64_t step, rf_path *draft);

/* Makes that draft the checkpoint of `step`. */
rf_status rf_save_series_commit(const rf_save_series *series, int64_t step, const char *draft);

/* Steps whose checkpoints stay, however old they are. */
typedef struct rf_spared {
    int64_t steps[2];
    size_t count;
} rf_spared;

/* Comes after each save, that of `step`. Leaves only `keep` up to that step, or all for 0, and
 * those that readers have pinned. */
rf_status rf_save_series_prune(rf_save_series *series, int64_t step, int keep,
                               const rf_spared *spared);

#endif
