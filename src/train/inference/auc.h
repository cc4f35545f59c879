/* The scores of one evaluation, for their exact area under the ROC curve. Beyond about a million,
 * they wait in a scratch file, so memory does not grow with the examples. */
#ifndef RF_TRAIN_INFERENCE_AUC_H
#define RF_TRAIN_INFERENCE_AUC_H

#include "data/scratch.h"
#include "train/job/collectives.h"

/* Empty when zeroed. */
typedef struct rf_auc_scores {
    RF_VECTOR(uint64_t)
    keys;           /* each is a score with its class and weight, and sorts as the score does */
    size_t spilled; /* the keys in the file, in sorted runs of one length */
    rf_scratch file;
    bool has_file, stays_in_memory;
} rf_auc_scores;

void rf_auc_scores_release(rf_auc_scores *scores);

/* `ranked` is float32 [n, 2]: each row is a score, and its weight, which is negated for the
 * negative class. A pair counts with the product of its weights.
 */
rf_status rf_auc_scores_add(rf_auc_scores *scores, const rf_tensor *ranked);

/* Of the scores of all the team's workers, or of these alone if `team` is NULL. It is NaN if a
 * score is, or if there is only one class. Call it once. */
rf_status rf_auc_scores_finish(rf_auc_scores *scores, rf_collectives *team, double *out);

#endif
