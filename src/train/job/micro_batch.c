#include "train/job/micro_batch.h"

#include <inttypes.h>

#include "ops/replica/parts.h"

#define MOST_PASSES 1024 /* on one worker, whose plan has the nodes of each */

/* ---- Shares ---- */

static int64_t count_parts(const rf_config *config, int64_t examples)
{
    return (RF_MAX(RF_MIN(config->batch_size, examples), 1) - 1) / config->micro_batch + 1;
}

static int64_t parts_of(const rf_job *job)
{
    return count_parts(job->config, job->data.examples[RF_TRAINING]);
}

/* Parts go to the same workers in every batch, so a short one leaves the last workers without. */
static rf_span share_of(const rf_config *config, int64_t examples, rf_span batch, int worker)
{
    if (!config->micro_batch)
        return rf_span_share(batch, worker, config->workers);
    rf_part_run run = rf_parts_of_worker(count_parts(config, examples), worker, config->workers);
    int64_t first = RF_MIN(run.first * config->micro_batch, batch.count);
    batch.start.first += first;
    batch.count = RF_MIN(run.count * config->micro_batch, batch.count - first);
    return batch;
}

int64_t rf_largest_share(const rf_config *config)
{
    return share_of(config, INT64_MAX, (rf_span){ .count = config->batch_size }, 0).count;
}

rf_span rf_job_share(const rf_job *job, rf_span batch, int worker)
{
    return share_of(job->config, job->data.examples[RF_TRAINING], batch, worker);
}

/* ---- The step ---- */

static rf_status check(const rf_job *job)
{
    const rf_config *config = job->config;
    const rf_setting *setting = rf_setting_find(config->root, "train.micro_batch");
    if (config->async)
        return RF_SETTING_ERROR(setting,
                                "train.micro_batch is for the mode sync; in %s a step is one "
                                "worker's share, so lower train.batch_size instead",
                                config->mode);
    if (config->backup_workers)
        return RF_SETTING_ERROR(setting, "train.micro_batch adds up every part of a batch, and "
                                         "backup workers leave some out; use one or the other");
    int64_t passes = rf_parts_of_worker(parts_of(job), 0, config->workers).count;
    if (passes > MOST_PASSES)
        return RF_SETTING_ERROR(setting,
                                "train.micro_batch gives a worker %" PRId64 " passes in a step, "
                                "but the most is %d; raise it, or use more workers",
                                passes, MOST_PASSES);
    return RF_OK;
}

rf_status rf_job_add_micro_batches(rf_job *job)
{
    if (!job->config->micro_batch)
        return RF_OK;
    RF_TRY(check(job));
    rf_graph *g = job->graph;
    size_t n_inputs = job->data.n_inputs;
    rf_value *inputs = rf_pool_alloc(&g->pool, n_inputs, sizeof *inputs);
    if (!inputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < n_inputs; i++)
        inputs[i] = job->feeds[i].value;

    const rf_parts_attrs parts = { .size = job->config->micro_batch, .count = parts_of(job) };
    rf_value marker = rf_in_parts(g, parts, inputs, n_inputs, job->model.step_and_worker);
    job->update = rf_group(g, RF_LIST(job->update, marker));
    job->totals = job->coordination.status; /* no node has those of the worker's own parts */
    return rf_graph_status(g);
}

void rf_warn_of_idle_workers(const rf_job *job)
{
    const rf_config *config = job->config;
    if (config->micro_batch && parts_of(job) < config->workers)
        rf_report("a batch has only %" PRId64 " micro-batch%s for %d workers, so some have no "
                  "examples; lower train.micro_batch, or raise train.batch_size",
                  parts_of(job), parts_of(job) == 1 ? "" : "es", config->workers);
}
