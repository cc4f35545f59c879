/* Metrics that the other builders cannot express in a line. See graph.h for how builders fail. */
#ifndef RANKFLOW_METRICS_H
#define RANKFLOW_METRICS_H

#include "rankflow/graph.h"

/* For each row of `scores` [batch, classes], whether fewer than k classes score higher than the
 * one that the int32 or int64 `labels` [batch] names. So ties count in the label's favour. A row
 * with a NaN or an infinity gives false, and a label out of range is an error when the node runs.
 */
RF_API rf_value rf_in_top_k(rf_graph *g, rf_value scores, rf_value labels, int64_t k);

/* The exact area under the ROC curve, as a float64 scalar: the chance that a positive element
 * scores higher than a negative one, with a tie as one half. `positive` is bool, of the scores'
 * shape. The result is NaN if a score is, or if either kind of element is missing. */
RF_API rf_value rf_auc(rf_graph *g, rf_value scores, rf_value positive);

#endif
