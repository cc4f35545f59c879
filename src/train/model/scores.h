/* The losses and the metrics of all heads as totals: sums over examples, which add up exactly over
 * batches and workers. A score is one total divided by another. AUC is no such sum. It needs all
 * scores at once, so only an evaluation has it. */
#ifndef RF_TRAIN_MODEL_SCORES_H
#define RF_TRAIN_MODEL_SCORES_H

#include "base/json.h"
#include "train/config/heads.h"
#include "train/model/metrics.h"

#define RF_MAX_TOTALS 32
#define RF_MAX_TOTAL_NAME (RF_MAX_OUTPUT_NAME + 32)

/* What a total adds up. The first two are also the indices of those totals. */
typedef enum rf_total_kind {
    RF_TOTAL_EXAMPLES,
    RF_TOTAL_LOSS,      /* of all heads, under their weights */
    RF_TOTAL_HEAD_LOSS, /* of one among several */
    RF_TOTAL_WEIGHTS,   /* a head's sample weights */
    RF_TOTAL_METRIC,
    RF_TOTAL_PLACES, /* of a head with padding: the share of each example's places that are real */
} rf_total_kind;

typedef struct rf_total {
    char name[RF_MAX_TOTAL_NAME]; /* as in loss, accuracy or clicks_auc */
    rf_total_kind kind;
    size_t head;
    const rf_setting *metric;
    size_t divisor;        /* the index of the examples, or of the head's weights or places */
    bool needs_evaluation; /* it is 0 in a training step */
    double weight;         /* of a head's loss in that of all */
} rf_total;

/* Which totals a config has. */
typedef struct rf_scorecard {
    rf_total at[RF_MAX_TOTALS];
    size_t count;
} rf_scorecard;

rf_status rf_scorecard_of(const rf_config *config, rf_scorecard *out);

/* Has the scores of each head whose output has padding be means over its real places. */
rf_status rf_scorecard_add_places(const rf_config *config, const rf_comparison *comparisons,
                                  rf_scorecard *card);

/* The index of the total by which a step weighs the gradients of workers and of micro-batches. */
size_t rf_scorecard_gradient_weight(const rf_config *config, const rf_scorecard *card);

/* ---- In the graph. `comparisons` has one for each head. ---- */

/* Builders: the scalar that a step minimises, apart from penalties; and the step's totals, as a
 * float64 vector. */
rf_value rf_objective_build(rf_graph *g, const rf_config *config, const rf_comparison *comparisons);
rf_value rf_totals_build(rf_graph *g, const rf_config *config, const rf_scorecard *card,
                         const rf_comparison *comparisons);

/* What evaluating a batch fetches. */
typedef struct rf_evaluation {
    rf_value totals;
    rf_ranking rankings[RF_MAX_TOTALS];
    size_t n_rankings;
} rf_evaluation;

rf_status rf_evaluation_build(rf_graph *g, const rf_config *config, const rf_scorecard *card,
                              const rf_comparison *comparisons, rf_evaluation *out);

/* ---- On the host ---- */

typedef struct rf_totals {
    double at[RF_MAX_TOTALS]; /* a ranked metric has its score here */
    bool is_evaluation;       /* of a whole split, so that it has those that need one */
} rf_totals;

/* Adds the first `count` elements of a fetched vector. */
void rf_totals_add(rf_totals *totals, const rf_tensor *vector, size_t count);

/* Adds the sums of `part`. */
void rf_totals_merge(rf_totals *totals, const rf_totals *part);

/* A mean over examples, under the name that reports give it. */
typedef struct rf_score {
    char name[sizeof RF_VALIDATION_PREFIX + RF_MAX_TOTAL_NAME];
    double value;
} rf_score;

typedef struct rf_scores {
    rf_score at[2 * (RF_MAX_TOTALS - 1)]; /* the training loss is first */
    size_t count;
} rf_scores;

/* loss, accuracy, ... and then, unless `validation` is NULL, val_loss, val_accuracy, ... */
rf_scores rf_scores_from(const rf_scorecard *card, const rf_totals *training,
                         const rf_totals *validation);

/* An object with a member for each score. */
json_t *rf_scores_json(const rf_scores *scores);

#endif
