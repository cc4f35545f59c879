#include "train/job/worker.h"

#include <inttypes.h>

#include "runtime/session/pipeline.h"

static rf_status open_session(rf_worker *w)
{
    const char *precision = rf_setting_find(w->config->root, "train.precision")->text;
    return rf_session_create(
        w->job.graph, RF_OPTIONS(rf_session_options, .cluster = w->cluster, .precision = precision),
        &w->session);
}

rf_status rf_worker_open(const rf_config *config, rf_cluster *cluster, rf_worker *w)
{
    *w = (rf_worker){ .config = config, .cluster = cluster };
    RF_TRY((config->trained ? rf_job_open : rf_job_begin)(config, &w->job));
    RF_TRY(open_session(w));
    return rf_collectives_open(cluster, &w->team);
}

rf_status rf_worker_change_data(rf_worker *w, bool *has_new_graph)
{
    rf_status status = rf_job_change_data(&w->job, has_new_graph);
    if (*has_new_graph) {
        rf_session_destroy(w->session);
        w->session = NULL;
    }
    return status == RF_OK && !w->session ? open_session(w) : status;
}

void rf_worker_close(rf_worker *w)
{
    rf_session_destroy(w->session);
    rf_collectives_close(&w->team);
    rf_job_close(&w->job);
    *w = (rf_worker){ 0 };
}

typedef struct {
    rf_job *job;
    rf_span examples;
} next_batch;

static const rf_feed *load_next(void *context)
{
    const next_batch *next = context;
    return rf_job_load_ahead(next->job, next->examples) ? next->job->feeds : NULL;
}

rf_status rf_worker_run_step(rf_worker *w, const rf_step_request *request, rf_step_result *out)
{
    rf_job *job = &w->job;
    job->step_and_worker[0] = request->global_step;
    job->step_and_worker[1] = w->config->micro_batch ? 0 : w->team.worker; /* parts add theirs */
    job->coordination.fed.step = (double)request->step;
    job->coordination.fed.worker = w->team.worker;

    next_batch next = { job, request->next };
    const rf_pipeline pipeline = { job->data.n_inputs, request->was_ahead,
                                   next.examples.count ? load_next : NULL, &next };
    const rf_value fetches[] = { RF_STEP_FETCHES(job), request->extra };
    rf_tensor results[RF_LENGTH(fetches)] = { 0 };
    rf_status status =
        rf_session_run_pipelined(w->session, &pipeline, job->feeds, job->n_step_feeds, fetches,
                                 RF_LENGTH(fetches) - !rf_value_is_valid(request->extra), results);
    if (status == RF_ERR_NOT_FINITE)
        return rf_error(RF_ERR_NUMERIC,
                        "%s at step %" PRId64
                        "; try a lower learning rate, and check that the data is finite",
                        rf_error_message(), request->global_step + 1);
    RF_TRY(status);
    *out = (rf_step_result){ .status = results[1], .extra = results[RF_LENGTH(results) - 1] };
    rf_totals_add(&out->totals, &results[0], job->n_totals);
    return RF_OK;
}
