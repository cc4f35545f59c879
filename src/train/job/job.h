/* A config made ready to run: its data, opened and checked, and one worker's graph. Every worker
 * builds the same job by itself. That of a trained model has no training step. */
#ifndef RF_TRAIN_JOB_JOB_H
#define RF_TRAIN_JOB_JOB_H

#include "train/job/coordination.h"
#include "train/model/forward.h"
#include "train/model/scores.h"

/* All that a graph depends on in an input's data. */
typedef struct rf_input_form {
    rf_dtype dtype;
    rf_shape shape;
    int64_t longest_list;
} rf_input_form;

typedef struct rf_job {
    const rf_config *config;
    rf_dataset data;
    int64_t largest_batch; /* outside training steps; the same for any number of workers */

    rf_graph *graph;
    rf_input_form *forms; /* of each input, as the graph was built; NULL unless that succeeded */
    rf_forward model;
    rf_comparison comparisons[RF_MAX_HEADS]; /* of each head, on the path that evaluates */
    rf_value initialize;
    /* The graph's global variables are the model's, and then the optimizer's state. */
    size_t n_model_variables;

    /* One feed for each input, with a row for each example: for lists, their spans. Then the items
     * of those lists. That is all that evaluation needs. Training steps have up to two more:
     * `step_and_worker`, which seeds the layers' noise, and the coordination's. */
    rf_feed *feeds;
    size_t n_data_feeds, n_step_feeds;
    int64_t step_and_worker[2];
    rf_span ahead; /* the training examples that the feeds hold for the next step, if any */

    rf_scorecard scorecard;
    rf_value totals; /* of this worker's batch: the first n_totals of rf_totals */
    size_t n_totals;
    rf_evaluation evaluation;
    rf_coordination coordination;
    rf_value update;
    rf_optimizer *optimizer;
} rf_job;

/* The job borrows the config, and must not move. Close it even after a failure. */
rf_status rf_job_open(const rf_config *config, rf_job *job);

/* The same, but the data may still be unpacking: see rf_dataset_wait(). */
rf_status rf_job_begin(const rf_config *config, rf_job *job);
void rf_job_close(rf_job *job);

/* For a trained model whose config now names other data. If the graph does not suit that, it is
 * replaced, and *has_new_graph is set even if that fails. The job may try other data after a
 * failure. */
rf_status rf_job_change_data(rf_job *job, bool *has_new_graph);

/* Points the feeds at those examples. */
rf_status rf_job_load(rf_job *job, rf_split split, rf_span span);

/* Points them at the inputs' buffers, for so many examples. */
void rf_job_point_feeds(rf_job *job, rf_split split, int64_t examples);

/* Loads the next step's examples, during a step. If it fails, that step loads them again,
 * and reports why. */
bool rf_job_load_ahead(rf_job *job, rf_span examples);

/* Loads a step's examples, unless they were loaded ahead and nothing has taken their place. */
rf_status rf_job_load_step(rf_job *job, rf_span examples, bool *was_ahead);

/* Worker 0's share of the first batch has the shapes that a step is planned for. */
rf_span rf_job_first_batch(const rf_job *job);
rf_status rf_job_load_first_share(rf_job *job);

/* The same, for compiling alone: it reads no data unless a shape may depend on that. */
rf_status rf_job_shape_first_share(rf_job *job);

const rf_value *rf_job_variables(const rf_job *job);

/* What a training step fetches. The second expands to two arguments: a list, and its length. */
#define RF_STEP_FETCHES(job) (job)->totals, (job)->coordination.status, (job)->update
#define RF_STEP_OF(job) RF_LIST(RF_STEP_FETCHES(job))

size_t rf_job_count_variables(const rf_job *job, const char *collection);

#endif
