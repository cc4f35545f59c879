#include "train/inference/evaluation.h"

#include "train/inference/auc.h"

/* Workers share out whole batches, since a score need not be a sum over examples. */
static rf_status run_batches(rf_worker *w, const rf_evaluate_options *options,
                             rf_auc_scores *scores, rf_totals *totals)
{
    rf_job *job = &w->job;
    const rf_evaluation *evaluation = &job->evaluation;
    rf_value fetches[1 + RF_MAX_TOTALS] = { evaluation->totals };
    for (size_t r = 0; r < evaluation->n_rankings; r++)
        fetches[1 + r] = evaluation->rankings[r].items;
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
        RF_TRY(rf_session_run(w->session, job->feeds, job->n_data_feeds, fetches,
                              1 + evaluation->n_rankings, results));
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
