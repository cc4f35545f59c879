#include "train/report/tensorboard.h"

#include <math.h>
#include <string.h>

#include "data/identifier.h"
#include "graph/table.h"
#include "optimizer/optimizer.h"
#include "runtime/session/shards.h"
#include "summary/event_file.h"
#include "summary/item.h"
#include "summary/writer.h"

#define PARTITIONS_FOLDER \
    RF_RUN_EVENTS_FOLDER "/partitions" /* TensorBoard shows one graph for each folder */
#define EVERY_EPOCH_UNTIL 100

_Static_assert(RF_LENGTH(((rf_scores *)0)->at) + 2 <= RF_MAX_SCALARS, "a line is one event");

rf_status rf_tensorboard_check(const rf_job *job, const rf_logging *logging)
{
    bool has_images = false;
    for (size_t i = 0; i < job->data.n_inputs; i++)
        has_images |= rf_is_image_batch(&job->data.inputs[i].layout);
    if (has_images || !logging->images)
        return RF_OK;
    return RF_SETTING_ERROR(rf_setting_find(job->config->root, "logging.images"),
                            "logging.images needs an input whose examples are [height,width] or "
                            "[height,width,1 or 3 or 4], as uint8 or floats");
}

/* ---- The summaries ---- */

static const char *tag_for(rf_graph *g, const char *prefix, rf_value value)
{
    const char *tag = rf_pool_format(&g->pool, "%s%s", prefix, rf_value_name(rf_value_node(value)));
    if (!tag)
        rf_graph_fail(g, RF_ERR_MEMORY);
    return tag;
}

static size_t count_summaries(rf_graph *g)
{
    size_t count = 0;
    rf_collection_get(g, RF_SUMMARIES, &count);
    return count;
}

static rf_value merge_from(rf_graph *g, size_t first)
{
    size_t count = 0;
    const rf_value *summaries = rf_collection_get(g, RF_SUMMARIES, &count);
    return count > first ? rf_summary_merge(g, summaries + first, count - first) : RF_NONE;
}

static rf_value add_gradients(const rf_job *job)
{
    rf_graph *g = job->graph;
    const rf_optimizer *optimizer = job->optimizer;
    bool are_means = rf_value_is_valid(optimizer->weight);
    size_t first = count_summaries(g);
    rf_value squares = rf_scalar(g, RF_FLOAT64, 0);
    for (size_t i = 0; i < optimizer->n_gradients; i++) {
        const rf_slices *gradient = &optimizer->gradients[i];
        rf_value variable = optimizer->variables[i];
        rf_value norm = rf_global_norm(g, gradient, 1, are_means);
        squares = rf_add(g, squares, rf_square(g, norm));
        rf_summary_scalar(g, tag_for(g, "gradient_norm/", variable), norm);
        rf_summary_histogram(g, tag_for(g, "gradients/", variable), gradient->values);
    }
    rf_summary_scalar(g, "gradient_norm", rf_sqrt(g, squares));
    return merge_from(g, first);
}

static rf_value add_histograms(const rf_job *job)
{
    size_t first = count_summaries(job->graph);
    for (size_t i = 0; i < job->n_model_variables; i++) {
        rf_value variable = rf_job_variables(job)[i];
        const rf_table_form form = rf_value_table_traits(variable).form;
        /* A graph file may have other dtypes. */
        if (rf_dtype_in(rf_value_dtype(variable), RF_REALS) && !rf_table_is_opaque(&form))
            rf_summary_histogram(job->graph, tag_for(job->graph, "", variable), variable);
    }
    return merge_from(job->graph, first);
}

static rf_value add_images(const rf_job *job, int count)
{
    size_t first = count_summaries(job->graph);
    for (size_t i = 0; i < job->data.n_inputs; i++)
        if (rf_is_image_batch(&job->data.inputs[i].layout))
            rf_summary_image(job->graph, rf_identifier(job->data.inputs[i].name).text,
                             job->feeds[i].value, count);
    return merge_from(job->graph, first);
}

/* ---- Lifetime ---- */

static rf_status create_writer(const rf_tensorboard *tb, const char *name, int64_t purge_step,
                               rf_summary_writer **out)
{
    rf_path folder;
    RF_TRY(rf_path_format(&folder, "%s/%s", tb->run, name));
    return rf_summary_writer_create(
        folder.text, RF_OPTIONS(rf_summary_writer_options, .purge_step = purge_step), out);
}

/* A later launch that logs again would take the abandoned steps for this one's. */
static rf_status drop_abandoned_steps(const rf_tensorboard *tb, int64_t step)
{
    rf_path folder;
    RF_TRY(rf_path_format(&folder, "%s/" RF_RUN_EVENTS_FOLDER, tb->run));
    return rf_event_files_purge(folder.text, step + 1);
}

rf_status rf_tensorboard_open(const rf_worker *w, const rf_logging *logging, const char *run,
                              int64_t step, rf_tensorboard *tb)
{
    const rf_job *job = &w->job;
    *tb = (rf_tensorboard){ .worker = w,
                            .run = run,
                            .frequency = logging->histogram_freq,
                            .histograms_step = step,
                            .gradients_step = step };
    bool is_chief = rf_worker_is_chief(w);
    if (logging->tensorboard && is_chief)
        rf_warn_once(create_writer(tb, RF_RUN_EVENTS_FOLDER, step + 1, &tb->writer),
                     &tb->has_warned);
    else if (is_chief)
        rf_warn_once(drop_abandoned_steps(tb, step), &tb->has_warned);
    if (tb->writer) /* before the summaries' own nodes clutter it */
        rf_warn_once(rf_summary_writer_add_graph(tb->writer, job->graph, w->cluster),
                     &tb->has_warned);
    if (logging->gradients && (is_chief || !w->config->async)) {
        RF_WITH (rf_scope_after(job->graph, NULL, 0)) {
            job->graph->scope.quorum_gate = job->optimizer->quorum_gate; /* with backup workers */
            tb->gradients = add_gradients(job);
        }
    }
    if (!tb->writer)
        return rf_graph_status(job->graph);

    if (logging->histogram_freq)
        tb->histograms = add_histograms(job);
    if (logging->images)
        tb->images = add_images(job, logging->images);
    tb->owes_images = logging->images > 0;
    tb->owes_partitions = logging->partitions;
    RF_TRY(rf_graph_status(job->graph));
    return rf_session_create_sibling(w->session, job->graph, &tb->session);
}

void rf_tensorboard_close(rf_tensorboard *tb)
{
    rf_session_destroy(tb->session);
    rf_summary_writer_destroy(tb->writer);
    *tb = (rf_tensorboard){ 0 };
}

/* ---- Writing ---- */

void rf_tensorboard_log(rf_tensorboard *tb, const rf_log_line *line, bool only_validation)
{
    rf_tagged_scalar scalars[RF_MAX_SCALARS];
    size_t count = 0;
    for (const rf_score *s = line->scores.at; s < line->scores.at + line->scores.count; s++)
        if (!only_validation || rf_score_validates(s->name))
            scalars[count++] = (rf_tagged_scalar){ s->name, s->value };
    if (!only_validation)
        scalars[count++] = (rf_tagged_scalar){ "learning_rate", line->learning_rate };
    if (!only_validation && isfinite(line->examples_per_s))
        scalars[count++] = (rf_tagged_scalar){ "examples_per_s", line->examples_per_s };
    if (tb->writer)
        rf_warn_once(rf_summary_writer_add_scalars(tb->writer, scalars, count, line->step),
                     &tb->has_warned);
}

static rf_status run_and_write(rf_tensorboard *tb, const rf_feed *feeds, size_t n_feeds,
                               rf_value summary, int64_t step)
{
    rf_tensor fetched;
    RF_TRY(rf_session_run(tb->session, feeds, n_feeds, &summary, 1, &fetched));
    rf_warn_once(rf_summary_writer_add(tb->writer, fetched, step), &tb->has_warned);
    return RF_OK;
}

static rf_status write_partitions(const rf_tensorboard *tb)
{
    rf_summary_writer *writer = NULL;
    RF_TRY(create_writer(tb, PARTITIONS_FOLDER, 1, &writer));
    rf_status status = rf_summary_writer_add_plan(writer, tb->worker->session);
    rf_summary_writer_destroy(writer);
    return status;
}

bool rf_tensorboard_wants_gradients(const rf_tensorboard *tb, int64_t step)
{
    if (!tb->gradients.graph)
        return false;
    const rf_config *config = tb->worker->config;
    int64_t before = config->async ? tb->gradients_step : step - 1;
    return step / config->log_every > before / config->log_every;
}

rf_status rf_tensorboard_end_step(rf_tensorboard *tb, int64_t step, const rf_tensor *gradients)
{
    const rf_job *job = &tb->worker->job;
    if (gradients)
        tb->gradients_step = step;
    if (gradients && tb->writer)
        rf_warn_once(rf_summary_writer_add(tb->writer, *gradients, step), &tb->has_warned);
    if (tb->owes_partitions)
        rf_warn_once(write_partitions(tb), &tb->has_warned);
    if (tb->owes_images)
        RF_TRY(run_and_write(tb, job->feeds, job->data.n_inputs, tb->images, step));
    tb->owes_images = tb->owes_partitions = false;
    return RF_OK;
}

/* Thinning keeps every epoch up to 100, every tenth up to 1,000, and so on. Without it, a run of
 * tiny epochs would do little but write histograms, of which TensorBoard shows 500 at most. */
static bool is_due(int64_t frequency, int64_t epoch)
{
    int64_t every = frequency > 0 ? frequency : 1;
    while (frequency <= 0 && epoch / every > EVERY_EPOCH_UNTIL)
        every *= 10;
    return epoch % every == 0;
}

rf_status rf_tensorboard_end_epoch(rf_tensorboard *tb, const rf_train_state *state,
                                   bool ends_launch)
{
    int64_t step = rf_train_state_global_step(state);
    if (!ends_launch && !is_due(tb->frequency, rf_train_state_epoch(state)))
        return RF_OK;
    tb->owes_images = rf_value_is_valid(tb->images);
    if (!rf_value_is_valid(tb->histograms) || step <= tb->histograms_step)
        return RF_OK;
    tb->histograms_step = step;
    return run_and_write(tb, RF_NO_FEEDS, tb->histograms, step);
}
