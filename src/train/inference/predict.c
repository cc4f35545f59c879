#include "train/inference/predict.h"

#include <string.h>

#include "train/job/outputs.h"

/* ---- What is computed ---- */

static rf_status add_classes(const rf_job *job, rf_value *out)
{
    rf_graph *g = job->graph;
    const rf_comparison *comparison = rf_job_output_comparison(job);
    if (!comparison)
        return rf_error(RF_ERR_ARGUMENT, "--classes needs the output of one head; name its layer "
                                         "with --layer");
    rf_value scores = comparison->scores;
    if (comparison->is_in_batch ||
        (comparison->width == 1 && comparison->kind == RF_TARGET_NUMBERS))
        return rf_error(RF_ERR_ARGUMENT, "--classes needs a classifier, but this model predicts "
                                         "one number");
    if (comparison->width == 1) {
        rf_value positive = rf_greater(g, scores, rf_scalar(g, RF_FLOAT32, 0));
        *out = rf_cast(g, positive, RF_INT64);
    } else {
        *out = rf_argmax(g, scores, 1);
    }
    return RF_OK;
}

static rf_status add_fetches(rf_predictor *p, const rf_predict_options *options,
                             rf_output_options *written)
{
    const rf_job *job = &p->model->job;
    RF_TRY(rf_job_add_output(job, options->probabilities, &p->values));
    RF_TRY(rf_job_output_columns(job, &written->columns));
    rf_shape shape = rf_value_shape(p->values);
    if (rf_example_size(shape) < 1)
        return rf_error(RF_ERR_SHAPE, "the output %s has no fixed size for each example",
                        rf_shape_text(shape).text);
    size_t size = (size_t)rf_example_size(shape);
    if (options->probabilities || !options->classes) {
        p->value_bytes = size * sizeof(float);
        written->values = rf_shape_with_rows(shape, job->data.examples[RF_VALIDATION]);
    }
    if (options->classes) {
        RF_TRY(add_classes(job, &p->classes));
        p->class_bytes = (size_t)rf_job_output_comparison(job)->rows_per_example * sizeof(int64_t);
        written->classes = rf_shape_with_rows(shape, job->data.examples[RF_VALIDATION]);
        written->classes.dims[--written->classes.rank] = 0;
    }
    return RF_OK;
}

/* As integers, so that the sum changes no bit. */
static rf_status add_gathering(rf_predictor *p)
{
    const rf_job *job = &p->model->job;
    p->slot_bytes = rf_align((size_t)job->largest_batch * (p->class_bytes + p->value_bytes) + 1);
    size_t words = (size_t)p->model->team.workers * p->slot_bytes / sizeof(int64_t);
    rf_tensor *slots = &p->slots.tensor;
    *slots = (rf_tensor){ RF_INT64, RF_SHAPE((int64_t)words), rf_alloc(words, sizeof(int64_t)) };
    p->slots.value = rf_placeholder(job->graph, "slots", slots->dtype, slots->shape);
    p->gathered = rf_replica_sum(job->graph, p->slots.value);
    return slots->data ? rf_graph_status(job->graph) : RF_ERR_MEMORY;
}

rf_status rf_predictor_open(rf_worker *model, const rf_predict_options *options, rf_predictor *p)
{
    *p = (rf_predictor){ .model = model };
    rf_output_options written = { options->path, options->json,
                                  .names = rf_job_classes(&model->job),
                                  .kept = model->job.data.kept, .n_kept = model->job.data.n_kept };
    rf_status status = RF_OK;
    RF_WITH (rf_scope_name(model->job.graph, "predict")) {
        status = add_fetches(p, options, &written);
        if (status == RF_OK)
            status = add_gathering(p);
    }
    RF_TRY(status);
    return model->team.worker == 0 ? rf_output_open(&written, &p->output) : RF_OK;
}

rf_status rf_predictor_close(rf_predictor *p, rf_status status)
{
    free(p->slots.tensor.data);
    return rf_output_close(p->output, status);
}

/* ---- Running. A slot holds a batch's classes, its values, and in its last byte whether it failed.
 * ---- */

/* Beyond the last, it is empty. */
static rf_span batch_at(const rf_job *job, int64_t index)
{
    int64_t first = index * job->largest_batch, left = job->data.examples[RF_VALIDATION] - first;
    return (rf_span){ { 0, first }, RF_MAX(RF_MIN(left, job->largest_batch), 0) };
}

static rf_status fill_slot(const rf_predictor *p, rf_span batch, char *slot)
{
    rf_job *job = &p->model->job;
    RF_TRY(rf_job_load(job, RF_VALIDATION, batch));
    rf_value fetches[] = { p->classes, p->values };
    rf_tensor results[RF_LENGTH(fetches)];
    size_t first = !p->class_bytes, count = RF_LENGTH(fetches) - first - !p->value_bytes;
    RF_TRY(rf_session_run(p->model->session, job->feeds, job->n_data_feeds, fetches + first, count,
                          results));
    for (size_t i = 0; i < count; slot += rf_tensor_bytes(&results[i++]))
        memcpy(slot, results[i].data, rf_tensor_bytes(&results[i]));
    return RF_OK;
}

/* All workers know of the failure, so the unfinished file can be removed before the job ends. */
static rf_status end_on_failure(rf_predictor *p, const rf_failure *own)
{
    (void)rf_output_close(p->output, RF_ERR_ABORTED);
    p->output = NULL;
    RF_TRY(rf_collectives_barrier(&p->model->team));
    RF_TRY(rf_failure_raise(own));
    return rf_error(RF_ERR_ABORTED, "another worker could not predict its batch");
}

static rf_status run_round(rf_predictor *p, int64_t first_batch)
{
    const rf_worker *w = p->model;
    rf_tensor slots = p->slots.tensor;
    rf_span batch = batch_at(&w->job, first_batch + w->team.worker);
    char *own = (char *)slots.data + (size_t)w->team.worker * p->slot_bytes;
    rf_failure failure = { 0 };
    if (batch.count)
        rf_failure_keep(&failure, fill_slot(p, batch, own));
    own[p->slot_bytes - 1] = (char)(failure.status != RF_OK);
    if (w->team.workers > 1)
        RF_TRY(rf_session_run(w->session, &p->slots, 1, &p->gathered, 1, &slots));
    for (size_t end = p->slot_bytes; end <= rf_tensor_bytes(&slots); end += p->slot_bytes)
        if (((const char *)slots.data)[end - 1])
            return end_on_failure(p, &failure);

    for (int worker = 0; p->output && worker < w->team.workers; worker++) {
        int64_t count = batch_at(&w->job, first_batch + worker).count;
        const char *slot = (const char *)slots.data + (size_t)worker * p->slot_bytes;
        if (count)
            RF_TRY(rf_output_write(p->output,
                                   (const float *)(slot + (size_t)count * p->class_bytes),
                                   (const int64_t *)slot, count));
    }
    return RF_OK;
}

rf_status rf_predictor_run(rf_predictor *p)
{
    const rf_worker *w = p->model;
    for (int64_t batch = 0; batch_at(&w->job, batch).count; batch += w->team.workers) {
        if (p->output && rf_cluster_stop_requested(w->cluster))
            return rf_error(RF_ERR_STATE, "interrupted before all predictions were made");
        RF_TRY(run_round(p, batch));
    }
    return RF_OK;
}
