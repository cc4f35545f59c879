/* The loss and the metrics as sums over examples, which add up exactly over batches and workers.
 * AUC is no such sum. It needs all scores at once, so only an evaluation has it. */
#ifndef RF_TRAIN_MODEL_METRICS_H
#define RF_TRAIN_MODEL_METRICS_H

#include "base/json.h"
#include "train/config/score_names.h"
#include "train/model/losses.h"

#define RF_MAX_METRICS 14

enum {
    RF_TOTAL_EXAMPLES,
    RF_TOTAL_LOSS,
    RF_TOTAL_METRICS
};

typedef struct rf_totals {
    double at[RF_TOTAL_METRICS + RF_MAX_METRICS]; /* the metrics in the config's order */
    bool has_auc;
    double auc;
} rf_totals;

/* A metric's name, such as accuracy or top_3. */
rf_check rf_check_metric;

/* The first of a checked list that compares classes, or NULL. */
const rf_setting *rf_metric_of_classes(const rf_setting *metrics);

/* For targets that the loss takes as numbers: refuses a batch in which they are not the classes
 * that a metric needs, and gives the example's index. */
rf_status rf_metrics_check_numbers(const rf_setting *metrics, const rf_comparison *comparison,
                                   const rf_tensor *targets, int64_t *example);

/* What evaluating a batch fetches. */
typedef struct rf_evaluation {
    rf_value totals;
    rf_value ranked;            /* for AUC: float32 [n, 2], a score and then 1 or 0 for its class */
    int64_t ranked_per_example; /* 0 without AUC */
} rf_evaluation;

/* Builders. `metrics` is a checked list. A batch's totals are a float64 vector. */
rf_value rf_totals_build(rf_graph *g, const rf_setting *metrics, const rf_comparison *comparison);
rf_evaluation rf_evaluation_build(rf_graph *g, const rf_setting *metrics,
                                  const rf_comparison *comparison);

/* Adds the first `count` elements of a fetched vector. */
void rf_totals_add(rf_totals *totals, const rf_tensor *vector, size_t count);

/* Adds the sums of `part`. */
void rf_totals_merge(rf_totals *totals, const rf_totals *part);

/* A mean over examples, under the name that reports give it. */
typedef struct rf_score {
    char name[48];
    double value;
} rf_score;

typedef struct rf_scores {
    rf_score at[2 * (1 + RF_MAX_METRICS)]; /* the training loss is first */
    size_t count;
} rf_scores;

/* loss, accuracy, ... and then, unless `validation` is NULL, val_loss, val_accuracy, ... */
rf_scores rf_scores_from(const rf_setting *metrics, const rf_totals *training,
                         const rf_totals *validation);

/* An object with a member for each score. */
json_t *rf_scores_json(const rf_scores *scores);

#endif
