/* The loss and the metrics as sums over examples, which add up exactly over batches and workers. */
#ifndef RF_TRAIN_METRICS_H
#define RF_TRAIN_METRICS_H

#include "train/losses.h"

#define RF_MAX_METRICS 14

enum {
    RF_TOTAL_EXAMPLES,
    RF_TOTAL_LOSS,
    RF_TOTAL_METRICS
};

typedef struct rf_totals {
    double at[RF_TOTAL_METRICS + RF_MAX_METRICS]; /* the metrics in the config's order */
} rf_totals;

extern const rf_choices rf_metric_types;

/* A builder: a batch's totals, as a float64 vector. `metrics` is a checked list of choices. */
rf_value rf_totals_build(rf_graph *g, const rf_setting *metrics, const rf_comparison *comparison);

/* Adds the first `count` elements of a fetched vector. */
void rf_totals_add(rf_totals *totals, const rf_tensor *vector, size_t count);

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

#endif
