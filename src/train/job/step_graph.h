/* The nodes of a training step: the update, and what the workers learn of each other with it. */
#ifndef RF_TRAIN_JOB_STEP_GRAPH_H
#define RF_TRAIN_JOB_STEP_GRAPH_H

#include "train/job/job.h"

rf_status rf_job_add_step(rf_job *job, const rf_comparison *comparisons);

#endif
