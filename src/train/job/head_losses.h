/* Each head's loss in a job's graph, and the data that it takes. */
#ifndef RF_TRAIN_JOB_HEAD_LOSSES_H
#define RF_TRAIN_JOB_HEAD_LOSSES_H

#include "train/job/job.h"

/* The input that a key of the head's loss names, such as "target". NULL if it has no such key. */
const rf_input *rf_head_input(const rf_job *job, size_t head, const char *key);

/* Makes a comparison for each head. Those for training may be the job's own, which come first. */
rf_status rf_job_add_losses(rf_job *job, bool for_training, rf_comparison *out);

/* Refuses targets, weights and probabilities that the losses have no meaning for. */
rf_status rf_job_check_loss_inputs(const rf_job *job);

/* Refuses a batch of one input's values, and gives the example's index. */
typedef rf_status rf_batch_check(const rf_job *job, size_t head, const rf_tensor *batch,
                                 int64_t *example);

/* Has it check all examples of the input that the key names, if any, and says where one fails. */
rf_status rf_head_check_input(const rf_job *job, size_t head, const char *key,
                              rf_batch_check *check);

/* What the model takes of an input's feed, or with `is_target` what the loss does. They differ for
 * a window, whose targets are one place later. */
rf_value rf_job_fed_value(const rf_job *job, const rf_input *input, bool is_target);

#endif
