/* The casts that a job's graph applies to its data. */
#ifndef RF_TRAIN_JOB_INPUT_CASTS_H
#define RF_TRAIN_JOB_INPUT_CASTS_H

#include "train/job/job.h"

/* Refuses data that such a cast would change: a value outside the new dtype's range or, in the
 * training data, large numbers that float32 merges. Call it once the model and its loss are built.
 */
rf_status rf_job_check_casts(const rf_job *job);

#endif
