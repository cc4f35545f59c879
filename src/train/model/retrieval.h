/* Softmax losses over more candidates than a step can score. Each scores a few of them, from the
 * two factors of the model's last product. */
#ifndef RF_TRAIN_MODEL_RETRIEVAL_H
#define RF_TRAIN_MODEL_RETRIEVAL_H

#include "train/model/losses.h"

/* in_batch_softmax: each query against the candidates of all examples in the batch. */
rf_status rf_compare_in_batch(const rf_loss *loss, rf_comparison *out);

/* sampled_softmax: takes the comparison with all classes, and in training replaces its scores and
 * losses by those of the true class and of a sample. */
extern const rf_choices rf_samplers;
rf_status rf_compare_with_samples(const rf_loss *loss, rf_comparison *comparison);

#endif
