/* What a trained model gives to predictions and exports: the output of the layer that was chosen,
 * or of its one head, or those of its several heads side by side. */
#ifndef RF_TRAIN_JOB_OUTPUTS_H
#define RF_TRAIN_JOB_OUTPUTS_H

#include "train/job/job.h"

/* With `probabilities`, each head that has a cross-entropy applies its softmax or sigmoid. */
rf_status rf_job_add_output(const rf_job *job, bool probabilities, rf_value *out);

/* The names of several heads' columns, which the job's graph owns. None for any other output. */
rf_status rf_job_output_columns(const rf_job *job, rf_names *out);

/* That of the output's head. NULL if it is not that of exactly one. */
const rf_comparison *rf_job_output_comparison(const rf_job *job);

/* The names of that head's classes; empty unless its target is a category. */
const rf_vocabulary *rf_job_classes(const rf_job *job);

#endif
