/* Warnings about what is allowed in a config or its data, but is seldom meant. They go to stderr,
 * so one rank calls these. */
#ifndef RF_TRAIN_JOB_WARNINGS_H
#define RF_TRAIN_JOB_WARNINGS_H

#include "train/job/job.h"

void rf_warn_before_training(const rf_job *job);

/* Names in new data that a trained model has no id for. */
void rf_warn_unseen_names(const rf_job *job);

#endif
