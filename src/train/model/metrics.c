#include "train/model/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/graph.h"
#include "rankflow/metrics.h"
#include "tensor/tensor.h"

#define TOP_PREFIX "top_"
#define DEFAULT_K 5

typedef struct {
    const char *name;
    /* One value for each row, or for each element. An example's score is their mean. NULL for AUC.
     */
    rf_value (*build)(rf_graph *g, const rf_setting *metric, const rf_comparison *comparison);
    bool is_root; /* of the mean over examples */
    bool compares_classes;
} metric_type;

/* ---- The metrics ---- */

static rf_value refuse(rf_graph *g, const rf_setting *metric, const char *need,
                       const rf_comparison *c)
{
    const char *unit = c->kind == RF_TARGET_NUMBERS         ? "number"
                       : c->kind == RF_TARGET_PROBABILITIES ? "sigmoid unit"
                                                            : "softmax unit";
    return rf_graph_fail(
        g, RF_SETTING_ERROR(metric, "metrics: %s needs %s, but the output has %" PRId64 " %s%s",
                            metric->text, need, c->width, unit, c->width == 1 ? "" : "s"));
}

static bool has_softmax(const rf_comparison *c)
{
    return c->kind == RF_TARGET_CLASS_IDS || c->kind == RF_TARGET_DISTRIBUTIONS;
}

/* Whether each score is a yes or a no of its own, rather than one of a row's rival classes. */
static bool is_binary(const rf_comparison *c)
{
    return c->kind == RF_TARGET_PROBABILITIES || c->width == 1;
}

static rf_value above(rf_graph *g, rf_value x, double threshold)
{
    return rf_greater(g, x, rf_scalar(g, RF_FLOAT32, threshold));
}

static rf_value accuracy(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    (void)metric;
    if (is_binary(c)) {
        rf_value yes = above(g, c->scores, c->kind == RF_TARGET_NUMBERS ? 0.5 : 0);
        return rf_equal(g, yes, above(g, c->truth, 0.5));
    }
    rf_value truth = rf_true_classes(g, c);
    return rf_equal(g, rf_argmax(g, c->scores, 1), truth);
}

static rf_value top_k(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    if (is_binary(c))
        return refuse(g, metric, "classes to choose among", c);
    return rf_in_top_k(g, c->scores, rf_true_classes(g, c), metric->integer);
}

/* Of the prediction, which under cross-entropy is a probability. */
static rf_value errors(rf_graph *g, const rf_comparison *c)
{
    rf_value prediction = c->scores;
    if (c->kind != RF_TARGET_NUMBERS)
        prediction = has_softmax(c) ? rf_softmax(g, prediction) : rf_sigmoid(g, prediction);
    rf_value truth = rf_cast(g, rf_true_probabilities(g, c), RF_FLOAT64);
    return rf_subtract(g, rf_cast(g, prediction, RF_FLOAT64), truth);
}

static rf_value squared_errors(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    (void)metric;
    return rf_square(g, errors(g, c));
}

static rf_value absolute_errors(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    (void)metric;
    return rf_abs(g, errors(g, c));
}

static rf_value column(rf_graph *g, rf_value matrix, int64_t index)
{
    return rf_slice(g, matrix, RF_INTS(0, index), RF_INTS(-1, 1));
}

/* Logits are ranked rather than probabilities, which would round to ties near 0 and 1. */
static void add_ranking(rf_graph *g, const rf_setting *metric, const rf_comparison *c,
                        rf_evaluation *out)
{
    rf_value pair[] = { c->scores, RF_NONE };
    if (!has_softmax(c)) {
        pair[1] = above(g, c->truth, 0.5);
    } else if (c->width == 2) {
        rf_value against = column(g, c->scores, 0);
        pair[0] = rf_subtract(g, column(g, c->scores, 1), against);
        pair[1] = rf_true_classes(g, c);
    } else {
        refuse(g, metric, "two classes", c);
    }
    pair[1] = rf_cast(g, pair[1], RF_FLOAT32);
    for (size_t i = 0; i < RF_LENGTH(pair); i++)
        pair[i] = rf_reshape(g, pair[i], RF_SHAPE(-1));
    out->ranked = rf_stack(g, pair, RF_LENGTH(pair), 1);
    out->ranked_per_example = c->rows_per_example * (has_softmax(c) ? 1 : c->width);
}

static const metric_type types[] = {
    { TOP_PREFIX "k", .build = top_k, .compares_classes = true },
    { "accuracy", .build = accuracy, .compares_classes = true },
    { .name = "auc", .compares_classes = true },
    { "rmse", squared_errors, .is_root = true },
    { "mae", .build = absolute_errors },
};

rf_status rf_check_metric(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    RF_TRY(rf_check_score_name(pool, key, value));
    size_t prefix = strlen(TOP_PREFIX);
    const char *digits = strncmp(value->text, TOP_PREFIX, prefix) == 0 ? value->text + prefix : "";
    if (*digits > '0' && strlen(digits) < 10 && !digits[strspn(digits, "0123456789")]) {
        value->row = &types[0];
        value->integer = strtoll(digits, NULL, 10);
        return RF_OK;
    }
    static const rf_choices choices = { RF_ROWS(types) };
    value->integer = DEFAULT_K;
    return rf_setting_reword(rf_check_choice(pool, &(rf_key){ .table = &choices }, value), value,
                             "accuracy, top_k, top_3 and the like, auc, rmse or mae");
}

/* ---- Numbers as classes ---- */

const rf_setting *rf_metric_of_classes(const rf_setting *metrics)
{
    const rf_setting *metric = metrics->first;
    while (metric && !((const metric_type *)metric->row)->compares_classes)
        metric = metric->next;
    return metric;
}

/* AUC ranks each element by itself, and the others choose one class of a row. */
static rf_status check_row(const rf_setting *metric, const rf_tensor *targets, int64_t first,
                           int64_t width)
{
    double ones = 0;
    for (int64_t i = first; i < first + width; i++) {
        double target = rf_tensor_at(targets, i);
        if (target != 0 && target != 1)
            return rf_error(RF_ERR_ARGUMENT,
                            "the metric %s needs targets of 0 or 1, not %.7g; use mae or rmse for "
                            "amounts, or softmax_cross_entropy for classes",
                            metric->text, target);
        ones += target;
    }
    if (width > 1 && ones != 1 && ((const metric_type *)metric->row)->build)
        return rf_error(RF_ERR_ARGUMENT,
                        "the metric %s needs one class for each row, not %g; use "
                        "sigmoid_cross_entropy for separate labels",
                        metric->text, ones);
    return RF_OK;
}

rf_status rf_metrics_check_numbers(const rf_setting *metrics, const rf_comparison *comparison,
                                   const rf_tensor *targets, int64_t *example)
{
    int64_t rows = targets->shape.dims[0] * comparison->rows_per_example, width = comparison->width;
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next) {
        for (int64_t row = 0; ((const metric_type *)metric->row)->compares_classes && row < rows;
             row++) {
            *example = row / comparison->rows_per_example;
            RF_TRY(check_row(metric, targets, row * width, width));
        }
    }
    return RF_OK;
}

/* ---- Totals ---- */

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
        totals[count++] = type->build ? total(g, type->build(g, metric, comparison), comparison)
                                      : rf_scalar(g, RF_FLOAT64, 0);
    }
    return rf_stack(g, totals, count, 0);
}

rf_evaluation rf_evaluation_build(rf_graph *g, const rf_setting *metrics,
                                  const rf_comparison *comparison)
{
    rf_comparison unweighted = *comparison;
    unweighted.losses = comparison->unweighted_losses;
    rf_evaluation out = { .totals = rf_totals_build(g, metrics, &unweighted) };
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next)
        if (!((const metric_type *)metric->row)->build)
            add_ranking(g, metric, comparison, &out);
    return out;
}

void rf_totals_add(rf_totals *totals, const rf_tensor *vector, size_t count)
{
    for (size_t i = 0; i < count; i++)
        totals->at[i] += ((const double *)vector->data)[i];
}

void rf_totals_merge(rf_totals *totals, const rf_totals *part)
{
    for (size_t i = 0; i < RF_LENGTH(totals->at); i++)
        totals->at[i] += part->at[i];
}

/* ---- Scores ---- */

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
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next) {
        const metric_type *type = metric->row;
        double mean = *++sum / examples;
        if (type->build)
            add_score(scores, prefix, metric->text, type->is_root ? sqrt(mean) : mean);
        else if (totals->has_auc)
            add_score(scores, prefix, metric->text, totals->auc);
    }
}

rf_scores rf_scores_from(const rf_setting *metrics, const rf_totals *training,
                         const rf_totals *validation)
{
    rf_scores scores = { .count = 0 };
    add_scores(&scores, "", metrics, training);
    if (validation)
        add_scores(&scores, RF_VALIDATION_PREFIX, metrics, validation);
    return scores;
}

json_t *rf_scores_json(const rf_scores *scores)
{
    json_t *out = json_object();
    for (size_t i = 0; i < scores->count; i++)
        rf_json_set(&out, scores->at[i].name, rf_json_number(scores->at[i].value));
    return out;
}
