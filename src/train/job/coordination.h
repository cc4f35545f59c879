/* The nodes by which workers learn of each other's progress. Beside its update, each step fetches a
 * status: in sync mode an rf_sync_status, and in async and ssp an rf_async_status.
 *
 * Unless all workers take every step, the status is a copy of a variable on server 0, `state`,
 * which can also be read by itself. */
#ifndef RF_TRAIN_JOB_COORDINATION_H
#define RF_TRAIN_JOB_COORDINATION_H

#include "rankflow/session.h"
#include "rankflow/training.h"
#include "train/config/config.h"
#include "train/model/scores.h"

/* What a worker tells a step. It is fed as one float64 vector. */
typedef struct rf_coordination_feed {
    double step; /* counted within the launch */
    double worker;
    double vote;   /* sync: 1 on a worker that wants all to stop or, with backups, to pause */
    double weight; /* with backups: 1, or 0 on a worker that only makes up the quorum */
} rf_coordination_feed;

typedef struct rf_coordination {
    rf_coordination_feed fed;
    rf_value placeholder; /* for `fed` */
    rf_value worker;      /* its member, as a scalar */
    rf_value totals;      /* those that count */
    rf_value status, state;
    rf_value reset;         /* makes `state` ready for a launch */
    rf_value request_pause; /* async and ssp */
} rf_coordination;

/* Builders. The first comes before the optimizer's update is built, and sets the optimizer up. */
void rf_coordination_begin(rf_coordination *c, const rf_config *config, rf_optimizer *optimizer,
                           rf_value totals, size_t weight_index);
void rf_coordination_end(rf_coordination *c, const rf_config *config, rf_optimizer *optimizer,
                         rf_value update);

rf_feed rf_coordination_as_feed(rf_coordination *c);

/* The workers whose gradients make a synchronous step. */
static inline int rf_coordination_quorum(const rf_config *config)
{
    return config->workers - config->backup_workers;
}

/* Sums over all workers: for this step or, with backups, for all of the launch's steps so far,
 * since a worker may miss some. */
typedef struct rf_sync_status {
    rf_totals totals;
    int64_t votes;
    int64_t steps_done; /* only with backups */
} rf_sync_status;

rf_sync_status rf_sync_status_read(const rf_config *config, const rf_tensor *status);

/* Each worker has claimed one step: the one that it is taking, or will take next. It claims another
 * once its update is applied, so all steps before the oldest claim are done. */
typedef struct rf_async_status {
    int64_t pause_requests; /* by all workers, in the launch so far */
    int64_t own_step, oldest_step, newest_step;
} rf_async_status;

rf_async_status rf_async_status_read(int worker, const rf_tensor *status);

#endif
