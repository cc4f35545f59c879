/* train.micro_batch: a step in several passes, whose result does not depend on the workers. */
#ifndef RF_TRAIN_JOB_MICRO_BATCH_H
#define RF_TRAIN_JOB_MICRO_BATCH_H

#include "train/job/job.h"

/* The most examples that a worker has in a step. */
int64_t rf_largest_share(const rf_config *config);

/* A worker's examples among those of a batch. */
rf_span rf_job_share(const rf_job *job, rf_span batch, int worker);

/* Has the job's step, which must be complete, run in parts if the config says so. */
rf_status rf_job_add_micro_batches(rf_job *job);

/* Says if some workers will have nothing to do. */
void rf_warn_of_idle_workers(const rf_job *job);

#endif
