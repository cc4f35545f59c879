/* The loss and the metrics over the validation split. */
#include <string.h>

#include "base/clock.h"
#include "kernels/cpu/reduce/ranking.h"
#include "train/report/progress.h"

bool rf_trainer_must_stop(const rf_trainer *t)
{
    return rf_cluster_stop_requested(t->cluster) ||
           rf_now() - t->launched_at >= t->config->max_time;
}

/* The time limit spares a launch that has taken no step, or a run whose evaluation takes longer
 * than the limit would never get past it. */
static bool must_break_off(const rf_trainer *t)
{
    if (!t->has_run)
        return false;
    return t->step ? rf_trainer_must_stop(t) : rf_cluster_stop_requested(t->cluster);
}

bool rf_trainer_owes_evaluation(const rf_trainer *t)
{
    return t->job.data.examples[RF_VALIDATION] && !t->is_evaluated;
}

/* A row of rf_evaluation's `ranked`. */
typedef struct {
    float score, is_positive;
} ranked_item;

/* Puts each batch's ranked items at their place among those of the whole split. */
static rf_status run_batches(rf_trainer *t, rf_span part, ranked_item *items, rf_totals *totals)
{
    rf_job *job = &t->job;
    int64_t per_example = job->evaluation.ranked_per_example;
    const rf_value fetches[] = { job->evaluation.totals, job->evaluation.ranked };
    int64_t batches = (part.count + job->largest_batch - 1) / job->largest_batch;
    for (int64_t batch = 0; batch < batches && !(batch && must_break_off(t)); batch++) {
        rf_span span = rf_span_share(part, batch, batches);
        RF_TRY(rf_job_load(job, RF_VALIDATION, span));
        rf_tensor results[RF_LENGTH(fetches)];
        RF_TRY(rf_session_run(t->session, job->feeds, job->data.n_inputs, fetches,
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

static bool is_whole(const rf_trainer *t, const rf_totals *totals)
{
    return totals->at[RF_TOTAL_EXAMPLES] == (double)t->job.data.examples[RF_VALIDATION];
}

static rf_status evaluate(rf_trainer *t, bool alone, ranked_item *items, size_t n_items,
                          rf_totals *out)
{
    rf_span part = { .count = t->job.data.examples[RF_VALIDATION] };
    if (!alone)
        part = rf_span_share(part, t->team.worker, t->team.workers);
    *out = (rf_totals){ 0 };
    if (t->team.worker == 0)
        RF_TRY(rf_unseen_rows_set(&t->unseen, &t->job, t->session, t->step));
    if (!alone && t->unseen.tables.count) /* the others wait for that */
        RF_TRY(rf_collectives_sum(&t->team, NULL, 0));
    RF_TRY(run_batches(t, part, items, out));
    if (!alone)
        RF_TRY(rf_collectives_sum(&t->team, out->at, t->job.n_totals));
    if (!n_items || !is_whole(t, out))
        return RF_OK;
    if (!alone)
        RF_TRY(rf_collectives_join(&t->team, (float *)items, 2 * n_items));
    return add_auc(items, n_items, out);
}

rf_status rf_trainer_evaluate(rf_trainer *t, bool alone, rf_totals *out)
{
    rf_phase phase = rf_phase_begin();
    const rf_job *job = &t->job;
    size_t n_items =
        (size_t)(job->data.examples[RF_VALIDATION] * job->evaluation.ranked_per_example);
    ranked_item *items = n_items ? rf_alloc(n_items, sizeof *items) : NULL;
    rf_status status = items || !n_items ? evaluate(t, alone, items, n_items, out) : RF_ERR_MEMORY;
    free(items);
    t->idle_seconds += (rf_now() - phase.began_at) / (alone ? t->team.workers : 1);
    rf_progress_count(t, &phase, RF_TIME_EVALUATION);
    return status;
}

rf_status rf_trainer_validate(rf_trainer *t, bool alone)
{
    if (!rf_trainer_owes_evaluation(t))
        return RF_OK;
    RF_TRY(rf_trainer_evaluate(t, alone, &t->validation));
    t->is_evaluated = is_whole(t, &t->validation);
    t->interrupted |= !t->is_evaluated && !alone;
    return RF_OK;
}
