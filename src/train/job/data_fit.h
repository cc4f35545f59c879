/* Data that a model can read, but that would give its scores no meaning. */
#ifndef RF_TRAIN_JOB_DATA_FIT_H
#define RF_TRAIN_JOB_DATA_FIT_H

#include "train/job/job.h"

/* Refuses targets that a metric does not apply to. For a job to train, also refuses targets and
 * outputs that the loss does not apply to. */
rf_status rf_check_data_fit(const rf_job *job);

#endif
