/* One worker's part in one launch of a training run. Worker 0, the chief, also keeps the run folder
 * and reports progress on stderr.
 *
 * Ranks:  all workers call each function.
 * Errors: after a failure the other workers may be waiting for this one, so abort the cluster.
 *         RF_ERR_ABORTED means that another worker knows the cause. */
#ifndef RF_TRAIN_LOOP_TRAINER_H
#define RF_TRAIN_LOOP_TRAINER_H

#include <locale.h>

#include "train/loop/collectives.h"
#include "train/state/checkpoint_policy.h"
#include "train/state/resume.h"
#include "train/state/run_folder.h"
#include "train/state/unseen_rows.h"

typedef enum rf_outcome {
    RF_RUN_UNFINISHED,
    RF_RUN_FINISHED,
    RF_RUN_WAS_FINISHED, /* by an earlier launch, so this one changes nothing */
} rf_outcome;

typedef struct rf_progress rf_progress;

struct rf_trainer {
    const rf_config *config;
    rf_config own_config; /* of a trainer from rf_trainer_create() */
    rf_cluster *cluster;
    double launched_at; /* by rf_now() */
    rf_job job;
    rf_collectives team;
    rf_session *session;
    rf_saver *saver; /* these two on the chief only */
    rf_run_folder folder;
    rf_policy policy;
    rf_unseen_rows unseen;

    /* Steps are numbered from 0 within the launch, as its schedule does. */
    rf_schedule schedule;
    int64_t earlier_steps; /* those of earlier launches */
    int64_t planned_steps;
    int64_t steps_done; /* by all workers; in async mode, as of their latest meeting */

    RF_VECTOR(rf_callbacks) callbacks;
    size_t n_own_callbacks;  /* the program's come after them, */
    locale_t callers_locale; /* and run in this */
    /* Whether a callback may stop the run there, so that the workers must meet to agree. */
    bool meets_after_steps, meets_after_epochs;
    bool has_run;
    bool asked_to_finish; /* by rf_trainer_stop() on this worker */
    bool ends_early;      /* all workers know that one was asked */
    bool interrupted;     /* all workers know of a signal, or that the time is up */
    bool is_saved;        /* the newest checkpoint holds all that has happened */
    bool has_ended;       /* no variable will change again */
    rf_outcome outcome;

    /* What callbacks see. */
    int64_t step;                 /* steps_done; between async meetings, this worker's latest + 1 */
    const rf_tensor *step_totals; /* during on_step: of all workers in sync mode, else this one's */
    rf_totals epoch_totals;
    int64_t totalled_epoch; /* that they are of, counted from 1 */
    rf_totals validation;
    bool is_evaluated;  /* `validation` is of the latest step */
    bool epoch_is_over; /* and its evaluation and on_epoch are yet to come */

    double began_at, idle_seconds; /* idle: spent on evaluation since then */
    rf_progress *progress;
};

/* rf_trainer_create() for a config that is loaded already, which the trainer borrows. Checks all
 * input, and then restores or initialises the variables and takes the run folder. Close it even
 * after a failure. */
rf_status rf_trainer_open(const rf_config *config, rf_cluster *cluster, const char *folder,
                          double launched_at, rf_trainer *trainer);
void rf_trainer_close(rf_trainer *trainer);

/* ---- Between the trainer's own files ---- */

/* On the chief, unless the newest checkpoint is up to date. No step may be running. */
rf_status rf_trainer_save(rf_trainer *t);

/* loop.c: takes steps until steps_done is planned_steps, or the workers agree to stop. */
rf_status rf_trainer_loop(rf_trainer *t);

/* callbacks.c */
typedef enum rf_event {
    RF_ON_BEGIN,
    RF_ON_STEP,
    RF_ON_EPOCH,
    RF_ON_END,
} rf_event;

rf_status rf_trainer_notify(rf_trainer *t, rf_event event);

/* For callbacks of our own, which make the workers meet no more often. Unless they meet after
 * epochs anyway, each async worker gets on_epoch as it passes into a later epoch, while the others
 * go on, and only the chief has evaluated. */
rf_status rf_trainer_listen(rf_trainer *t, const rf_callbacks *callbacks);

/* The epoch, counted from 1, of the last of the launch's first `steps` steps, which may be 0. */
int64_t rf_trainer_epoch_after(const rf_trainer *t, int64_t steps);

/* The epoch's means so far, and the evaluation's if there is one. */
rf_scores rf_trainer_scores(const rf_trainer *t);

/* evaluation.c: the whole validation split, by all workers together or, if `alone`, by this one.
 * Within rf_trainer_run(), a stop breaks it off. */
rf_status rf_trainer_evaluate(rf_trainer *t, bool alone, rf_totals *out);

/* If an evaluation is owed, sets `validation` and `is_evaluated`, unless it is broken off. */
rf_status rf_trainer_validate(rf_trainer *t, bool alone);
bool rf_trainer_owes_evaluation(const rf_trainer *t);

/* By a signal or the time limit, as this worker sees it. Once true, it stays true. */
bool rf_trainer_must_stop(const rf_trainer *t);

#endif
