#include "train/metrics.h"

typedef struct {
    const char *name;
    /* One value for each row, or for each element. An example's score is their mean. */
    rf_value (*build)(rf_graph *g, const rf_comparison *comparison);
} metric_type;

static rf_value above(rf_graph *g, rf_value x, double threshold)
{
    return rf_greater(g, x, rf_scalar(g, RF_FLOAT32, threshold));
}

static rf_value accuracy(rf_graph *g, const rf_comparison *c)
{
    if (c->kind == RF_TARGET_PROBABILITIES || c->width == 1) {
        rf_value yes = above(g, c->scores, c->kind == RF_TARGET_NUMBERS ? 0.5 : 0);
        return rf_equal(g, yes, above(g, c->truth, 0.5));
    }
    rf_value truth = c->kind == RF_TARGET_CLASS_IDS ? c->truth : rf_argmax(g, c->truth, 1);
    return rf_equal(g, rf_argmax(g, c->scores, 1), truth);
}

static const metric_type types[] = {
    { "accuracy", accuracy },
};

const rf_choices rf_metric_types = { RF_ROWS(types), .absent = "top_k auc rmse mae" };

static rf_value divide(rf_graph *g, rf_value x, int64_t divisor)
{
    return divisor == 1 ? x : rf_divide(g, x, rf_scalar(g, RF_FLOAT64, (double)divisor));
}

static rf_value total(rf_graph *g, rf_value values, const rf_comparison *c)
{
    int64_t per_row = rf_value_shape(values).rank == 2 ? c->width : 1;
    return divide(g, rf_sum(g, rf_cast(g, values, RF_FLOAT64)), c->rows_per_example * per_row);
}

rf_value rf_totals_build(rf_graph *g, const rf_setting *metrics, const rf_comparison *comparison)
{
    rf_value totals[RF_TOTAL_METRICS + RF_MAX_METRICS];
    rf_value elements = rf_cast(g, rf_size(g, comparison->scores), RF_FLOAT64);
    totals[RF_TOTAL_EXAMPLES] =
        divide(g, elements, comparison->rows_per_example * comparison->width);
    totals[RF_TOTAL_LOSS] = total(g, comparison->losses, comparison);
    size_t count = RF_TOTAL_METRICS;
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next) {
        const metric_type *type = metric->row;
        totals[count++] = total(g, type->build(g, comparison), comparison);
    }
    return rf_stack(g, totals, count, 0);
}

void rf_totals_add(rf_totals *totals, const rf_tensor *vector, size_t count)
{
    for (size_t i = 0; i < count; i++)
        totals->at[i] += ((const double *)vector->data)[i];
}

static void add_score(rf_scores *scores, const char *prefix, const char *name, double value)
{
    rf_score *score = &scores->at[scores->count++];
    snprintf(score->name, sizeof score->name, "%s%s", prefix, name);
    score->value = value;
}

static void add_scores(rf_scores *scores, const char *prefix, const rf_setting *metrics,
                       const rf_totals *totals)
{
    double examples = totals->at[RF_TOTAL_EXAMPLES];
    const double *sum = &totals->at[RF_TOTAL_LOSS];
    add_score(scores, prefix, "loss", *sum / examples);
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next)
        add_score(scores, prefix, metric->text, *++sum / examples);
}

rf_scores rf_scores_from(const rf_setting *metrics, const rf_totals *training,
                         const rf_totals *validation)
{
    rf_scores scores = { .count = 0 };
    add_scores(&scores, "", metrics, training);
    if (validation)
        add_scores(&scores, "val_", metrics, validation);
    return scores;
}
