#include "train/model/scores.h"

#include <strings.h>

#include "graph/graph.h"

/* ---- The scorecard ---- */

/* With several heads, the name starts with the head's output. */
static rf_status add_total(const rf_config *config, rf_total total, const char *prefix,
                           const char *name, rf_scorecard *card)
{
    const rf_setting *place = rf_setting_get(config->root, "loss");
    if (card->count == RF_MAX_TOTALS)
        return RF_SETTING_ERROR(place, "the heads may have %d losses and metrics together",
                                RF_MAX_TOTALS - 2);
    bool is_one_of_several = config->n_heads > 1 && total.kind > RF_TOTAL_LOSS;
    snprintf(total.name, sizeof total.name, "%s%s%s%s",
             is_one_of_several ? config->heads[total.head].output : "",
             is_one_of_several ? "_" : "", prefix, name);
    for (size_t i = 0; i < card->count; i++)
        if (strcasecmp(card->at[i].name, total.name) == 0)
            return RF_SETTING_ERROR(place, "two scores would be named %s; rename a head's layer",
                                    total.name);
    card->at[card->count++] = total;
    return RF_OK;
}

static rf_status add_metrics(const rf_config *config, size_t head, const rf_setting *metrics,
                             size_t divisor, rf_scorecard *card)
{
    for (const rf_setting *metric = metrics->first; metric; metric = metric->next) {
        bool needs_evaluation =
            rf_metric_is_ranked(metric) || rf_loss_samples_classes(&config->heads[head]);
        const rf_total total = { "",     RF_TOTAL_METRIC, head,
                                 metric, divisor,         .needs_evaluation = needs_evaluation };
        RF_TRY(add_total(config, total, divisor == RF_TOTAL_EXAMPLES ? "" : "weighted_",
                         metric->text, card));
    }
    return RF_OK;
}

rf_status rf_scorecard_of(const rf_config *config, rf_scorecard *out)
{
    out->count = 0;
    RF_TRY(add_total(config, (rf_total){ .kind = RF_TOTAL_EXAMPLES }, "", "examples", out));
    RF_TRY(add_total(config, (rf_total){ .kind = RF_TOTAL_LOSS }, "", "loss", out));
    for (size_t i = 0; i < config->n_heads; i++) {
        const rf_head *head = &config->heads[i];
        const rf_setting *weight = rf_setting_get(head->loss, "weight");
        const rf_total loss = { "", RF_TOTAL_HEAD_LOSS, i, .weight = weight ? weight->number : 1 };
        if (config->n_heads > 1)
            RF_TRY(add_total(config, loss, "", "loss", out));
        RF_TRY(add_metrics(config, i, head->metrics, RF_TOTAL_EXAMPLES, out));
        if (!head->weighted_metrics->count)
            continue;
        RF_TRY(
            add_total(config, (rf_total){ "", RF_TOTAL_WEIGHTS, .head = i }, "", "weights", out));
        RF_TRY(add_metrics(config, i, head->weighted_metrics, out->count - 1, out));
    }
    return RF_OK;
}

/* Whether a pass can learn how many real places its whole batch has. Where it cannot, each takes
 * the mean over its own, and those means are weighed by their places. */
static bool sees_whole_batch(const rf_config *config)
{
    return rf_config_steps_together(config) && !config->micro_batch;
}

rf_status rf_scorecard_add_places(const rf_config *config, const rf_comparison *comparisons,
                                  rf_scorecard *card)
{
    for (size_t head = 0; head < config->n_heads; head++) {
        if (!rf_value_is_valid(comparisons[head].mask))
            continue;
        if (config->n_heads > 1 && config->micro_batch)
            return RF_SETTING_ERROR(
                config->heads[head].loss,
                "the output \"%s\" has padding, so with train.micro_batch it must be the only head",
                config->heads[head].output);
        for (rf_total *total = card->at; total < card->at + card->count; total++)
            if (total->head == head && total->divisor == RF_TOTAL_EXAMPLES &&
                (total->kind != RF_TOTAL_LOSS || config->n_heads == 1))
                total->divisor = card->count;
        RF_TRY(
            add_total(config, (rf_total){ "", RF_TOTAL_PLACES, .head = head }, "", "places", card));
    }
    return RF_OK;
}

size_t rf_scorecard_gradient_weight(const rf_config *config, const rf_scorecard *card)
{
    return sees_whole_batch(config) ? RF_TOTAL_EXAMPLES : card->at[RF_TOTAL_LOSS].divisor;
}

/* ---- In the graph ---- */

/* `sum` may be RF_NONE. */
static rf_value add_head(rf_graph *g, rf_value sum, const rf_head *head, rf_value loss)
{
    const rf_setting *weight = rf_setting_get(head->loss, "weight");
    return rf_add_penalties(g, sum, weight ? rf_scale(g, loss, weight->number) : loss);
}

/* The optimizer weighs the workers by their rows, so a mean over all rows needs only one factor to
 * become the batch's mean over real ones. */
static rf_value mean_loss(rf_graph *g, const rf_config *config, const rf_comparison *c)
{
    rf_value mean = rf_mean(g, c->losses);
    if (!rf_value_is_valid(c->mask))
        return mean;
    rf_value real = rf_sum(g, rf_cast(g, c->mask, RF_FLOAT64));
    rf_value counts = rf_stack(g, RF_LIST(rf_cast(g, rf_size(g, c->mask), RF_FLOAT64), real), 0);
    if (sees_whole_batch(config))
        counts = rf_replica_sum(g, counts);
    counts = rf_maximum(g, counts, rf_scalar(g, RF_FLOAT64, 1));
    rf_value factor = rf_divide(g, rf_slice(g, counts, RF_INTS(0), RF_INTS(1)),
                                rf_slice(g, counts, RF_INTS(1), RF_INTS(1)));
    return rf_multiply(g, mean, rf_cast(g, rf_reshape(g, factor, RF_SCALAR), RF_FLOAT32));
}

rf_value rf_objective_build(rf_graph *g, const rf_config *config, const rf_comparison *comparisons)
{
    rf_value sum = RF_NONE;
    for (size_t i = 0; i < config->n_heads; i++)
        sum = add_head(g, sum, &config->heads[i], mean_loss(g, config, &comparisons[i]));
    return sum;
}

static rf_value divide(rf_graph *g, rf_value x, int64_t divisor)
{
    return divisor == 1 ? x : rf_divide(g, x, rf_scalar(g, RF_FLOAT64, (double)divisor));
}

/* An example counts with the mean of its values. */
static rf_value sum_examples(rf_graph *g, rf_value values, const rf_comparison *c)
{
    int64_t per_row = rf_value_shape(values).rank == 2 ? c->width : 1;
    return divide(g, rf_sum(g, rf_cast(g, values, RF_FLOAT64)), c->rows_per_example * per_row);
}

static rf_value count_examples(rf_graph *g, const rf_comparison *c)
{
    rf_value rows = rf_slice(g, rf_shape_of(g, c->scores), RF_INTS(0), RF_INTS(1));
    return divide(g, rf_cast(g, rf_reshape(g, rows, RF_SCALAR), RF_FLOAT64), c->rows_per_example);
}

static bool is_weighted(const rf_scorecard *card, const rf_total *total)
{
    return card->at[total->divisor].kind == RF_TOTAL_WEIGHTS;
}

static rf_value sum_metric(rf_graph *g, const rf_scorecard *card, const rf_total *total,
                           const rf_comparison *c)
{
    rf_value values = rf_metric_values(g, total->metric, c);
    if (is_weighted(card, total))
        values = rf_weigh_rows(g, rf_cast(g, values, RF_FLOAT64), c);
    return sum_examples(g, rf_zero_padded_rows(g, values, c), c);
}

static rf_value build_totals(rf_graph *g, const rf_config *config, const rf_scorecard *card,
                             const rf_comparison *comparisons, bool evaluates)
{
    rf_value totals[RF_MAX_TOTALS] = { count_examples(g, comparisons) }, losses[RF_MAX_HEADS];
    for (size_t i = 0; i < config->n_heads; i++) {
        const rf_comparison *c = &comparisons[i];
        losses[i] = sum_examples(g, evaluates ? c->validation_losses : c->losses, c);
        totals[RF_TOTAL_LOSS] = add_head(g, totals[RF_TOTAL_LOSS], &config->heads[i], losses[i]);
    }
    for (size_t i = RF_TOTAL_LOSS + 1; i < card->count; i++) {
        const rf_total *total = &card->at[i];
        const rf_comparison *c = &comparisons[total->head];
        if (total->kind == RF_TOTAL_HEAD_LOSS)
            totals[i] = losses[total->head];
        else if (total->kind == RF_TOTAL_WEIGHTS)
            totals[i] = sum_examples(g, c->weights, c);
        else if (total->kind == RF_TOTAL_PLACES)
            totals[i] = sum_examples(g, c->mask, c);
        else if (evaluates ? rf_metric_is_ranked(total->metric) : total->needs_evaluation)
            totals[i] = rf_scalar(g, RF_FLOAT64, 0);
        else
            totals[i] = sum_metric(g, card, total, c);
    }
    return rf_stack(g, totals, card->count, 0);
}

rf_value rf_totals_build(rf_graph *g, const rf_config *config, const rf_scorecard *card,
                         const rf_comparison *comparisons)
{
    return build_totals(g, config, card, comparisons, false);
}

rf_status rf_evaluation_build(rf_graph *g, const rf_config *config, const rf_scorecard *card,
                              const rf_comparison *comparisons, rf_evaluation *out)
{
    out->n_rankings = 0;
    for (size_t i = 0; i < card->count; i++) {
        const rf_total *total = &card->at[i];
        if (total->kind != RF_TOTAL_METRIC)
            continue;
        RF_TRY(rf_metric_check(total->metric, &comparisons[total->head]));
        if (!rf_metric_is_ranked(total->metric))
            continue;
        rf_ranking *ranking = &out->rankings[out->n_rankings++];
        *ranking = rf_metric_ranking(g, total->metric, &comparisons[total->head],
                                     is_weighted(card, total));
        ranking->total = i;
    }
    out->totals = build_totals(g, config, card, comparisons, true);
    return rf_graph_status(g);
}

/* ---- On the host ---- */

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

/* What is all padding has no loss. */
static double mean_of(const rf_scorecard *card, const rf_totals *totals, size_t index)
{
    const size_t divisor = card->at[index].divisor;
    const bool is_all_padding =
        card->at[divisor].kind == RF_TOTAL_PLACES && totals->at[divisor] == 0;
    return totals->at[index] / totals->at[is_all_padding ? RF_TOTAL_EXAMPLES : divisor];
}

/* The total has the heads' losses over examples, but that of a head with padding is over places. */
static double loss_of_all(const rf_scorecard *card, const rf_totals *totals)
{
    double loss = mean_of(card, totals, RF_TOTAL_LOSS);
    for (size_t i = 0; i < card->count; i++)
        if (card->at[i].kind == RF_TOTAL_HEAD_LOSS && card->at[i].divisor != RF_TOTAL_EXAMPLES)
            loss += card->at[i].weight *
                    (mean_of(card, totals, i) - totals->at[i] / totals->at[RF_TOTAL_EXAMPLES]);
    return loss;
}

static void add_scores(rf_scores *scores, const char *prefix, const rf_scorecard *card,
                       const rf_totals *totals)
{
    for (size_t i = RF_TOTAL_LOSS; i < card->count; i++) {
        const rf_total *total = &card->at[i];
        if (total->kind == RF_TOTAL_WEIGHTS || total->kind == RF_TOTAL_PLACES ||
            (total->needs_evaluation && !totals->is_evaluation))
            continue;
        rf_score *score = &scores->at[scores->count++];
        snprintf(score->name, sizeof score->name, "%s%s", prefix, total->name);
        if (!total->metric)
            score->value =
                i == RF_TOTAL_LOSS ? loss_of_all(card, totals) : mean_of(card, totals, i);
        else if (rf_metric_is_ranked(total->metric))
            score->value = totals->at[i];
        else
            score->value = rf_metric_from_mean(total->metric, mean_of(card, totals, i));
    }
}

rf_scores rf_scores_from(const rf_scorecard *card, const rf_totals *training,
                         const rf_totals *validation)
{
    rf_scores scores = { .count = 0 };
    add_scores(&scores, "", card, training);
    if (validation)
        add_scores(&scores, RF_VALIDATION_PREFIX, card, validation);
    return scores;
}

json_t *rf_scores_json(const rf_scores *scores)
{
    json_t *out = json_object();
    for (size_t i = 0; i < scores->count; i++)
        rf_json_set(&out, scores->at[i].name, rf_json_number(scores->at[i].value));
    return out;
}
