/* The names that a run gives to what it writes in its folder. */
#ifndef RF_TRAIN_STATE_RUN_FILES_H
#define RF_TRAIN_STATE_RUN_FILES_H

#include "checkpoint/model.h"

#define RF_RUN_LOCK_FILE ".lock"
#define RF_RUN_CONFIG_FILE "config.yaml"
#define RF_RUN_RANKS_FILE "ranks.json"
#define RF_RUN_LOG_FILE "metrics.jsonl"
#define RF_RUN_SUMMARY_FILE "summary.json"
#define RF_RUN_BEST_FILE "best.h5"
#define RF_RUN_WEIGHTS_FOLDER "weights"
#define RF_RUN_EVENTS_FOLDER "events"

typedef struct rf_run_file {
    const char *name; /* of a file or a folder */
    bool has_weights;
} rf_run_file;

/* All of them. The last row is zeroed. */
extern const rf_run_file rf_run_files[];

/* Whether a run has begun in that folder: it has checkpoints, or a run's ranks.json. */
bool rf_folder_is_run(const char *path);

/* For a run that has no checkpoint to go on from. Refuses a folder in which it would replace an
 * earlier run's model, or a file that no run wrote. `config` is the path of the run's config. */
rf_status rf_run_files_check_fresh(const char *folder, const char *config);

#endif
