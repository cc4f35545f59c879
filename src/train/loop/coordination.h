/* How workers keep pace with each other. Beside its update, each step fetches the news, a float64
 * vector that depends on the mode:
 *
 *   sync         All workers' totals for this step, and then their votes.
 *   with backups The same, but added up over the launch's steps, since a worker may miss some. Last
 *                comes the number of contributions, which tells the steps that are done.
 *   async, ssp   How often a worker has called the others to a meeting, and then the ticket that
 *                each holds: the number of the step that it is taking, or will take next. It draws
 *                the next once its update is applied, so all steps before the lowest are done.
 *
 * In the last two, the news is a copy of the board, a variable that can also be read by itself. */
#ifndef RF_TRAIN_LOOP_COORDINATION_H
#define RF_TRAIN_LOOP_COORDINATION_H

#include "rankflow/session.h"
#include "rankflow/training.h"
#include "train/config/config.h"

enum {
    RF_COORDINATION_STEP, /* counted within the launch */
    RF_COORDINATION_WORKER,
    RF_COORDINATION_VOTE,   /* 1 on a worker that wants to stop, or to meet */
    RF_COORDINATION_COUNTS, /* with backups: 1, or 0 on a worker that only makes up the quorum */
    RF_COORDINATION_FED
};

enum {
    RF_PROGRESS_SYNC_REQUESTS,
    RF_PROGRESS_STEP_INDICES
};

typedef struct rf_coordination {
    double fed[RF_COORDINATION_FED];
    rf_value placeholder; /* for `fed` */
    rf_value worker;      /* its element, as a scalar */
    rf_value totals;      /* those that count */
    rf_value news, board;
    rf_value reset; /* makes the board ready for a launch */
    rf_value summon;

    /* What the launch's loop saw. */
    double mean_staleness;
    int64_t most_staleness;
    int64_t examples_used; /* with backups */
} rf_coordination;

/* Builders. The first comes before the optimizer's update is built, and sets the optimizer up. */
void rf_coordination_begin(rf_coordination *pace, const rf_config *config, rf_optimizer *optimizer,
                           rf_value totals);
void rf_coordination_end(rf_coordination *pace, const rf_config *config, rf_optimizer *optimizer,
                         rf_value update);

/* The workers whose gradients make a synchronous step. */
static inline int rf_coordination_quorum(const rf_config *config)
{
    return config->workers - config->backup_workers;
}

#endif
