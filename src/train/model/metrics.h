/* Metrics: what is reported of a comparison, besides its loss. */
#ifndef RF_TRAIN_MODEL_METRICS_H
#define RF_TRAIN_MODEL_METRICS_H

#include "train/config/score_names.h"
#include "train/model/losses.h"

/* A metric's name, such as accuracy or top_3. */
rf_check rf_check_metric;

/* The first of a checked list that compares classes, or NULL. */
const rf_setting *rf_metric_of_classes(const rf_setting *metrics);

/* For targets that the loss takes as numbers: refuses a batch in which they are not the classes
 * that a metric needs, and gives the example's index. */
rf_status rf_metrics_check_numbers(const rf_setting *metrics, const rf_comparison *comparison,
                                   const rf_tensor *targets, int64_t *example);

/* Refuses a metric that has no meaning for the loss. */
rf_status rf_metric_check(const rf_setting *metric, const rf_comparison *comparison);

/* A metric follows from the mean of its values. Or it is ranked, as AUC is, and needs all scores at
 * once. */
double rf_metric_from_mean(const rf_setting *metric, double mean);
bool rf_metric_is_ranked(const rf_setting *metric);

/* A builder: one value for each row, or for each element. */
rf_value rf_metric_values(rf_graph *g, const rf_setting *metric, const rf_comparison *comparison);

typedef struct rf_ranking {
    rf_value items; /* float32 [n, 2]: a score, and its weight with the sign of its class */
    size_t total;   /* the index of the total that it becomes */
} rf_ranking;

/* A builder, for a ranked metric. It leaves `total` to the caller. */
rf_ranking rf_metric_ranking(rf_graph *g, const rf_setting *metric, const rf_comparison *comparison,
                             bool is_weighted);

#endif
