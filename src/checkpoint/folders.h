/* The folders PREFIX-STEP: finding, committing and removing them. One process at a time may save
 * under a prefix. */
#ifndef RF_CHECKPOINT_FOLDERS_H
#define RF_CHECKPOINT_FOLDERS_H

#include "base/file.h"
#include "base/memory.h"

typedef RF_VECTOR(int64_t) rf_steps;

/* Whether it holds an index or a shard. Nothing else is ever replaced or removed. */
rf_status rf_folder_is_checkpoint(const char *path, bool *out);

/* Refuses a prefix that does not end in a name. */
rf_status rf_folders_check_prefix(const char *prefix);

/* The steps of the checkpoints under `prefix`, intact, damaged or emptied, highest first. Release
 * steps->at with free(). */
rf_status rf_folders_list(const char *prefix, rf_steps *steps);

rf_status rf_folders_path(const char *prefix, int64_t step, rf_path *out);

/* Renames a checkpoint to damaged-NAME-STEP, or to a name like it that is free. */
rf_status rf_folders_set_aside(const char *prefix, int64_t step, rf_path *out);

/* Makes an empty, hidden folder to write a checkpoint in, and removes any that were abandoned. */
rf_status rf_folders_begin(const char *prefix, int64_t step, rf_path *draft);

/* Steps whose checkpoints stay, however old they are. */
typedef struct rf_spared {
    int64_t steps[2];
    size_t count;
} rf_spared;

/* Makes the draft the checkpoint of `step`. Then leaves only `keep` up to that step, or all for 0.
 */
rf_status rf_folders_commit(const char *prefix, int64_t step, const char *draft, int keep,
                            const rf_spared *spared);

/* The same names and the same `keep`, for the files PREFIX-STEP.h5. */
rf_status rf_models_path(const char *prefix, int64_t step, rf_path *out);
rf_status rf_models_prune(const char *prefix, int64_t step, int keep);

#endif
