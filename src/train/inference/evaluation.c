#include "train/inference/evaluation.h"

#include "runtime/session/session.h"
#include "train/inference/auc.h"

static int64_t count_batches(const rf_job *job)
{
    return (job->data.examples[RF_VALIDATION] + job->largest_batch - 1) / job->largest_batch;
}

/* Workers share out whole batches, since a score need not be a sum over examples. */
static rf_span own_batches(const rf_worker *w, bool alone)
{
    const rf_span all = { .count = count_batches(&w->job) };
    return alone ? all : rf_span_share(all, w->team.worker, w->team.workers);
}

static rf_status load_batch(rf_job *job, int64_t index)
{
    const rf_span split = { .count = job->data.examples[RF_VALIDATION] };
    return rf_job_load(job, RF_VALIDATION, rf_span_share(split, index, count_batches(job)));
}

/* Gives their number. */
static size_t list_fetches(const rf_evaluation *evaluation, rf_value out[1 + RF_MAX_TOTALS])
{
    out[0] = evaluation->totals;
    for (size_t r = 0; r < evaluation->n_rankings; r++)
        out[1 + r] = evaluation->rankings[r].items;
    return 1 + evaluation->n_rankings;
}

/* The longer batches come first, so the two ends have all sizes. */
rf_status rf_evaluation_prepare(rf_worker *w, bool alone)
{
    rf_job *job = &w->job;
    rf_value fetches[1 + RF_MAX_TOTALS];
    size_t n_fetches = list_fetches(&job->evaluation, fetches);
    const rf_span own = own_batches(w, alone);
    for (int64_t i = 0; i < own.count; i += RF_MAX(own.count - 1, 1)) {
        RF_TRY(load_batch(job, own.start.first + i));
        RF_TRY(rf_session_prepare(w->session, job->feeds, job->n_data_feeds, fetches, n_fetches));
    }
    return RF_OK;
}

static rf_status run_batches(rf_worker *w, const rf_evaluate_options *options,
                             rf_auc_scores *scores, rf_totals *totals)
{
    rf_job *job = &w->job;
    const rf_evaluation *evaluation = &job->evaluation;
    rf_value fetches[1 + RF_MAX_TOTALS];
    size_t n_fetches = list_fetches(evaluation, fetches);
    const rf_span own = own_batches(w, options->alone);
    for (int64_t i = 0; i < own.count; i++) {
        if (i && options->must_stop && options->must_stop(options->context))
            break;
        RF_TRY(load_batch(job, own.start.first + i));
        rf_tensor results[RF_LENGTH(fetches)];
        RF_TRY(
            rf_session_run(w->session, job->feeds, job->n_data_feeds, fetches, n_fetches, results));
        rf_totals_add(totals, &results[0], job->n_totals);
        for (size_t r = 0; r < evaluation->n_rankings; r++)
            RF_TRY(rf_auc_scores_add(&scores[r], &results[1 + r]));
    }
    return RF_OK;
}

bool rf_evaluation_is_whole(const rf_job *job, const rf_totals *totals)
{
    return totals->at[RF_TOTAL_EXAMPLES] == (double)job->data.examples[RF_VALIDATION];
}

static rf_status evaluate(rf_worker *w, const rf_evaluate_options *options, rf_auc_scores *scores,
                          rf_totals *out)
{
    *out = (rf_totals){ 0 };
    RF_TRY(run_batches(w, options, scores, out));
    if (!options->alone)
        RF_TRY(rf_collectives_sum(&w->team, out->at, w->job.n_totals));
    const rf_evaluation *evaluation = &w->job.evaluation;
    out->is_evaluation =
        w->job.data.examples[RF_VALIDATION] && rf_evaluation_is_whole(&w->job, out);
    for (size_t r = 0; out->is_evaluation && r < evaluation->n_rankings; r++)
        RF_TRY(rf_auc_scores_finish(&scores[r], options->alone ? NULL : &w->team,
                                    &out->at[evaluation->rankings[r].total]));
    return RF_OK;
}

rf_status rf_evaluate(rf_worker *w, const rf_evaluate_options *options, rf_totals *out)
{
    rf_auc_scores scores[RF_MAX_TOTALS] = { 0 }; /* for each ranking */
    rf_status status = evaluate(w, options, scores, out);
    for (size_t r = 0; r < w->job.evaluation.n_rankings; r++)
        rf_auc_scores_release(&scores[r]);
    return status;
}
