/* Refusing a job that its ranks' memory cannot hold, before the kernel would kill one of them. */
#ifndef RF_TRAIN_JOB_MEMORY_CHECK_H
#define RF_TRAIN_JOB_MEMORY_CHECK_H

#include "train/job/collectives.h"
#include "train/job/job.h"

#define RF_GPU_MEMORY_REMEDY \
    "make the batch smaller, use more GPUs, or move variables to servers with --ps"

/* Ranks: any one worker, before the variables exist. Errors: RF_ERR_MEMORY. */
rf_status rf_memory_check(rf_job *job, rf_collectives *team, const rf_cluster *cluster);

#endif
