/* The folder that holds a run's results. Only worker 0 touches it, apart from the shard files. */
#ifndef RF_TRAIN_STATE_RUN_FOLDER_H
#define RF_TRAIN_STATE_RUN_FOLDER_H

#include "rankflow/cluster.h"
#include "summary/log_file.h"
#include "train/config/config.h"
#include "train/model/scores.h"
#include "train/state/folder_lock.h"
#include "train/state/run_files.h"

/* Closed when zeroed. */
typedef struct rf_run_folder {
    rf_path path;               /* absolute, since ranks need not share a current folder */
    rf_path checkpoints, model; /* the prefix of the checkpoints, and the model file */
    rf_folder_lock lock;
    FILE *ranks;       /* the ranks.json that this launch wrote; NULL until it has begun */
    double checked_at; /* by rf_run_folder_watch() */
    rf_log_file log;
    int64_t logged_step;    /* of the log's latest line; 0 if there is none */
    off_t line_start;       /* of that line */
    bool logged_validation; /* whether that line has validation values */
    bool has_warned;
} rf_run_folder;

/* Keeps other jobs out until it is closed. It changes nothing that lasts unless the run begins.
 * It takes the folder from an earlier attempt of the same launcher. Close it even after a failure.
 */
rf_status rf_run_folder_open(const char *path, rf_attempt attempt, rf_run_folder *folder);
void rf_run_folder_close(rf_run_folder *folder);

/* Fails once the folder has been removed, emptied or replaced, or another job has begun in it, as
 * one can where the file system has no locks. Threads: any. */
rf_status rf_run_folder_check_owned(const rf_run_folder *folder);

/* The same, but cheap enough for every step, since it looks only now and then. */
rf_status rf_run_folder_watch(rf_run_folder *folder);

/* Readies the folder for a launch that goes on from `step`: writes config.yaml and ranks.json, and
 * drops the summary and the log's later lines. */
rf_status rf_run_folder_begin(rf_run_folder *folder, const rf_config *config,
                              const rf_cluster *cluster, int64_t step);

typedef struct rf_log_line {
    int64_t step, epoch; /* both counted from 1 */
    rf_scores scores;
    double examples_per_s, learning_rate;
    bool has_validation; /* among the scores */
} rf_log_line;

/* Appends to metrics.jsonl, in place of a line for the same step. A failure gives one warning. */
void rf_run_folder_log(rf_run_folder *folder, const rf_log_line *line);

/* Takes over `summary`, which may be NULL after a failure to make it. */
rf_status rf_run_folder_write_summary(const rf_run_folder *folder, json_t *summary);

/* Release *out with json_decref(). */
rf_status rf_run_folder_read_summary(const char *path, json_t **out);

/* Whether a launch finished at `step`, and its results are all there. */
bool rf_run_folder_is_finished(const rf_run_folder *folder, int64_t step);

#endif
