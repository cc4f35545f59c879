/* One worker's part in one launch of a training run. Worker 0, the chief, also keeps the run folder
 * and reports progress on stderr.
 *
 * Ranks:  all workers call each function.
 * Errors: after a failure the other workers may be waiting for this one, so abort the cluster.
 *         RF_ERR_ABORTED means that another worker knows the cause. */
#ifndef RF_TRAIN_TRAINER_H
#define RF_TRAIN_TRAINER_H

#include "train/resume.h"
#include "train/run_folder.h"
#include "train/team.h"

typedef enum rf_outcome {
    RF_RUN_UNFINISHED,
    RF_RUN_FINISHED,
    RF_RUN_WAS_FINISHED, /* by an earlier launch, so this one changes nothing */
} rf_outcome;

typedef struct rf_trainer {
    const rf_config *config;
    rf_cluster *cluster;
    double launched_at; /* by rf_now() */
    rf_job job;
    rf_team team;
    rf_session *session;
    rf_saver *saver; /* these two on the chief only */
    rf_run_folder folder;
    rf_outcome outcome;

    /* Steps are numbered from 0 within the launch, as its schedule does. */
    rf_schedule schedule;
    int64_t earlier_steps; /* those of earlier launches */
    int64_t planned_steps;
    int64_t steps_done;  /* by all workers; in async mode, as of their latest meeting */
    int64_t steps_saved; /* in the newest checkpoint */

    double began_at, idle_seconds; /* idle: spent on evaluation since then */
    struct {
        int64_t steps;
        double training_seconds;
    } logged;         /* as of the latest line of the log */
    rf_totals recent; /* of the steps since that line or, if there are none, before it */
    bool recent_is_logged;
    double shown_at; /* when progress was last shown */
} rf_trainer;

/* Checks all input, and then restores or initialises the variables and takes the run folder. */
rf_status rf_trainer_open(const rf_config *config, rf_cluster *cluster, const char *folder,
                          double launched_at, rf_trainer *trainer);

/* Trains until the run is finished or a stop is asked for, and writes the results. */
rf_status rf_trainer_run(rf_trainer *trainer);

void rf_trainer_close(rf_trainer *trainer);

/* ---- Between the trainer's own files ---- */

/* loop.c: takes steps until steps_done is planned_steps, or the workers agree to stop. */
rf_status rf_trainer_loop(rf_trainer *t);

/* On the chief, unless the newest checkpoint is of steps_done already. No step may be running. */
rf_status rf_trainer_save(rf_trainer *t);

/* evaluation.c: the whole validation split, by all workers together or, if `alone`, by this one.
 * Only the chief gets the AUC. */
rf_status rf_trainer_evaluate(rf_trainer *t, bool alone, rf_totals *out);

/* progress.c */
void rf_progress_announce(const rf_trainer *t);
double rf_progress_seconds(const rf_trainer *t); /* spent on training */
void rf_progress_add(rf_trainer *t, const rf_tensor *totals);

/* Writes the line for the first `steps` steps. `validation` may be NULL. */
rf_status rf_progress_log(rf_trainer *t, int64_t steps, const rf_totals *validation);

#endif
