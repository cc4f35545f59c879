/* The check that all ranks run the same job. On hosts that share no file system, they may find
 * different files under the same names. */
#ifndef RF_TRAIN_JOB_AGREEMENT_H
#define RF_TRAIN_JOB_AGREEMENT_H

#include "train/job/worker.h"

/* Some ranks that rank 0 can send bytes to. */
typedef struct rf_rank_group {
    int rank;
    rf_status (*broadcast)(void *context, void *data, size_t size);
    void *context;
} rf_rank_group;

/* What they must have alike. A member is NULL, on all of them, if they do not have it. */
typedef struct rf_job_identity {
    const char *program; /* the path of its binary */
    const rf_config *config;
    const rf_dataset *data;
} rf_job_identity;

/* Compares this rank's with rank 0's.
 *
 * Ranks:  all of the group, though the result is each one's own.
 * Errors: RF_ERR_STATE, naming the first difference. */
rf_status rf_check_agreement(const rf_rank_group *group, const rf_job_identity *own);

/* The same for the workers' configs and data, once that is unpacked. */
rf_status rf_workers_check_agreement(rf_worker *worker);

/* The workers leave a check together: if one has failed it, the others get RF_ERR_ABORTED. That one
 * will end the job, so each first calls `undo`, unless it is NULL. */
rf_status rf_workers_vote(rf_worker *worker, rf_status own, void (*undo)(void *), void *context);

#endif
