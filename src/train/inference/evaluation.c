#include "train/inference/evaluation.h"

#include <string.h>

#include "kernels/cpu/reduce/ranking.h"

/* A row of rf_evaluation's `ranked`. */
typedef struct {
    float score, is_positive;
} ranked_item;

/* Workers share out whole batches, since a score need not be a sum over examples. Puts each batch's
 * ranked items at their place among those of the whole split. */
static rf_status run_batches(rf_worker *w, const rf_evaluate_options *options, ranked_item *items,
                             rf_totals *totals)
{
    rf_job *job = &w->job;
    int64_t per_example = job->evaluation.ranked_per_example;
    const rf_value fetches[] = { job->evaluation.totals, job->evaluation.ranked };
    const rf_span split = { .count = job->data.examples[RF_VALIDATION] };
    int64_t batches = (split.count + job->largest_batch - 1) / job->largest_batch;
    rf_span own = { .count = batches };
    if (!options->alone)
        own = rf_span_share(own, w->team.worker, w->team.workers);
    for (int64_t i = 0; i < own.count; i++) {
        if (i && options->must_stop && options->must_stop(options->context))
            break;
        rf_span span = rf_span_share(split, own.start.first + i, batches);
        RF_TRY(rf_job_load(job, RF_VALIDATION, span));
        rf_tensor results[RF_LENGTH(fetches)];
        RF_TRY(rf_session_run(w->session, job->feeds, job->data.n_inputs, fetches,
                              per_example ? 2 : 1, results));
        rf_totals_add(totals, &results[0], job->n_totals);
        if (items)
            memcpy(items + span.start.first * per_example, results[1].data,
                   rf_tensor_bytes(&results[1]));
    }
    return RF_OK;
}

static rf_status add_auc(const ranked_item *items, size_t count, rf_totals *totals)
{
    rf_pool pool = { 0 };
    float *scores = rf_pool_alloc(&pool, count, sizeof *scores);
    uint8_t *positive = rf_pool_alloc(&pool, count, sizeof *positive);
    uint64_t *scratch = rf_pool_alloc(&pool, count, 2 * sizeof *scratch);
    totals->has_auc = scores && positive && scratch;
    if (totals->has_auc) {
        for (size_t i = 0; i < count; i++) {
            scores[i] = items[i].score;
            positive[i] = items[i].is_positive > 0;
        }
        rf_tensor all = rf_tensor_view(RF_FLOAT32, RF_SHAPE((int64_t)count), scores);
        totals->auc = rf_area_under_roc(&all, positive, scratch);
    }
    rf_pool_release(&pool);
    return totals->has_auc ? RF_OK : RF_ERR_MEMORY;
}

bool rf_evaluation_is_whole(const rf_job *job, const rf_totals *totals)
{
    return totals->at[RF_TOTAL_EXAMPLES] == (double)job->data.examples[RF_VALIDATION];
}

static rf_status evaluate(rf_worker *w, const rf_evaluate_options *options, ranked_item *items,
                          size_t n_items, rf_totals *out)
{
    *out = (rf_totals){ 0 };
    RF_TRY(run_batches(w, options, items, out));
    if (!options->alone)
        RF_TRY(rf_collectives_sum(&w->team, out->at, w->job.n_totals));
    if (!n_items || !rf_evaluation_is_whole(&w->job, out))
        return RF_OK;
    if (!options->alone)
        RF_TRY(rf_collectives_gather(&w->team, items, n_items * sizeof *items));
    return add_auc(items, n_items, out);
}

rf_status rf_evaluate(rf_worker *w, const rf_evaluate_options *options, rf_totals *out)
{
    const rf_job *job = &w->job;
    size_t n_items =
        (size_t)(job->data.examples[RF_VALIDATION] * job->evaluation.ranked_per_example);
    ranked_item *items = n_items ? rf_alloc(n_items, sizeof *items) : NULL;
    if (n_items && !items)
        return RF_ERR_MEMORY;
    rf_status status = evaluate(w, options, items, n_items, out);
    free(items);
    return status;
}
