#include "train/model/metrics.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/graph.h"
#include "ops/array/range.h"
#include "rankflow/metrics.h"
#include "tensor/tensor.h"

#define DEFAULT_K 5

typedef struct {
    const char *name;
    /* One value for each row, or for each element. An example's score is their mean. NULL for AUC.
     */
    rf_value (*build)(rf_graph *g, const rf_setting *metric, const rf_comparison *comparison);
    double (*from_mean)(double); /* over examples; NULL if that is the score */
    bool compares_classes;
    bool ranks_classes; /* and needs no more than their order */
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

/* [rows, 1]: the score of each row's true class. */
static rf_value true_scores(rf_graph *g, const rf_comparison *c)
{
    rf_value width = rf_slice(g, rf_shape_of(g, c->scores), RF_INTS(1), RF_INTS(1));
    rf_value classes = rf_true_classes(g, c);
    rf_value rows = rf_range_between(g, rf_scalar(g, RF_INT64, 0), rf_size(g, classes), 1);
    rf_value places = rf_add(g, rf_multiply(g, rows, width), classes);
    return rf_expand_dims(g, rf_gather(g, rf_reshape(g, c->scores, RF_SHAPE(-1)), places, 0), 1);
}

static rf_value count_in_rows(rf_graph *g, rf_value marks)
{
    return rf_cast(g, rf_reduce_sum(g, rf_cast(g, marks, RF_INT32), RF_INTS(1), false), RF_FLOAT64);
}

/* The chance that the true class is among the k best, if ties fall at random. So a model that gives
 * all classes one score does no better than a guess. */
static rf_value recall(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    if (is_binary(c))
        return refuse(g, metric, "classes to choose among", c);
    rf_value own = true_scores(g, c);
    rf_value higher = count_in_rows(g, rf_greater(g, c->scores, own));
    rf_value tied = count_in_rows(g, rf_equal(g, c->scores, own)); /* none for a NaN */
    rf_value room = rf_relu(g, rf_shift(g, rf_negative(g, higher), (double)metric->integer));
    return rf_divide(g, rf_minimum(g, room, tied),
                     rf_maximum(g, tied, rf_scalar(g, RF_FLOAT64, 1)));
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

static rf_value cross_entropy(rf_graph *g, const rf_setting *metric, const rf_comparison *c)
{
    if (!has_softmax(c))
        return refuse(g, metric, "a softmax", c);
    return rf_value_is_valid(c->cross_entropy) ? c->cross_entropy
                                               : rf_softmax_cross_entropy(g, c->scores, c->truth);
}

static rf_value column(rf_graph *g, rf_value matrix, int64_t index)
{
    return rf_slice(g, matrix, RF_INTS(0, index), RF_INTS(-1, 1));
}

/* Logits are ranked rather than probabilities, which would round to ties near 0 and 1. */
rf_ranking rf_metric_ranking(rf_graph *g, const rf_setting *metric, const rf_comparison *c,
                             bool is_weighted)
{
    rf_value scores = c->scores, is_positive = RF_NONE;
    if (!has_softmax(c)) {
        is_positive = above(g, c->truth, 0.5);
    } else if (c->width == 2) {
        rf_value against = column(g, c->scores, 0);
        scores = rf_subtract(g, column(g, c->scores, 1), against);
        is_positive = rf_true_classes(g, c);
    } else {
        refuse(g, metric, "two classes", c);
    }
    rf_value signs = rf_shift(g, rf_scale(g, rf_cast(g, is_positive, RF_FLOAT32), 2), -1);
    signs = rf_zero_padded_rows(g, signs, c);
    rf_value pair[] = { scores, is_weighted ? rf_weigh_rows(g, signs, c) : signs };
    for (size_t i = 0; i < RF_LENGTH(pair); i++)
        pair[i] = rf_reshape(g, pair[i], RF_SHAPE(-1));
    return (rf_ranking){ .items = rf_stack(g, pair, RF_LENGTH(pair), 1) };
}

static const metric_type types[] = {
    { "top_k", .build = top_k, .compares_classes = true, .ranks_classes = true },
    { "recall_k", .build = recall, .compares_classes = true, .ranks_classes = true },
    { "accuracy", .build = accuracy, .compares_classes = true, .ranks_classes = true },
    { .name = "auc", .compares_classes = true },
    { "rmse", squared_errors, .from_mean = sqrt },
    { "perplexity", cross_entropy, .from_mean = exp },
    { "mae", .build = absolute_errors },
};

/* For a type such as top_k and a name such as top_3, the number. Otherwise 0. */
static int64_t k_of(const metric_type *type, const char *name)
{
    size_t prefix = strlen(type->name) - 1;
    if (strcmp(type->name + prefix - 1, "_k") != 0 || strncmp(name, type->name, prefix) != 0)
        return 0;
    const char *digits = name + prefix;
    bool is_number = *digits > '0' && strlen(digits) < 10 && !digits[strspn(digits, "0123456789")];
    return is_number ? strtoll(digits, NULL, 10) : 0;
}

rf_status rf_check_metric(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    RF_TRY(rf_check_score_name(pool, key, value));
    for (const metric_type *type = types; type < types + RF_LENGTH(types); type++) {
        value->row = type;
        value->integer = k_of(type, value->text);
        if (value->integer)
            return RF_OK;
    }
    static const rf_choices choices = { RF_ROWS(types) };
    value->integer = DEFAULT_K;
    return rf_setting_reword(rf_check_choice(pool, &(rf_key){ .table = &choices }, value), value,
                             "accuracy, top_k, top_3 and the like, recall_10 and the like, auc, "
                             "perplexity, rmse or mae");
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

/* ---- For the totals ---- */

bool rf_metric_is_ranked(const rf_setting *metric)
{
    return !((const metric_type *)metric->row)->build;
}

double rf_metric_from_mean(const rf_setting *metric, double mean)
{
    const metric_type *type = metric->row;
    return type->from_mean ? type->from_mean(mean) : mean;
}

rf_status rf_metric_check(const rf_setting *metric, const rf_comparison *comparison)
{
    if (!comparison->is_in_batch || ((const metric_type *)metric->row)->ranks_classes)
        return RF_OK;
    return RF_SETTING_ERROR(metric,
                            "metrics: in_batch_softmax takes recall_K, top_K and accuracy, not %s",
                            metric->text);
}

rf_value rf_metric_values(rf_graph *g, const rf_setting *metric, const rf_comparison *comparison)
{
    return ((const metric_type *)metric->row)->build(g, metric, comparison);
}
