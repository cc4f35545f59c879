#include "train/step.h"

#include "train/optimizers.h"

/* Returns the number of this worker's examples. */
static rf_value add_agreement(rf_job *job)
{
    rf_graph *g = job->graph;
    rf_value vote = rf_placeholder(g, "stop_vote", RF_FLOAT64, RF_SHAPE(1));
    job->feeds[job->n_step_feeds++] =
        (rf_feed){ vote, rf_tensor_view(RF_FLOAT64, RF_SHAPE(1), &job->stop_vote) };
    job->news = rf_replica_sum(g, rf_concat(g, RF_LIST(job->totals, vote), 0));
    rf_value examples = rf_slice(g, job->totals, RF_INTS(RF_TOTAL_EXAMPLES), RF_INTS(1));
    return rf_reshape(g, examples, RF_SCALAR);
}

static void add_tickets(rf_job *job)
{
    rf_graph *g = job->graph;
    rf_value last_ticket = rf_get_variable(g, "last_ticket", RF_INT64, RF_SCALAR,
                                           rf_init_constant(job->config->workers - 1));
    job->reset_tickets = rf_variables_initializer(g, RF_LIST(last_ticket));
    job->news = rf_assign_add(g, last_ticket, rf_scalar(g, RF_INT64, 1));
}

rf_status rf_job_add_step(rf_job *job, const rf_comparison *comparison)
{
    const rf_config *config = job->config;
    rf_graph *g = job->graph;
    rf_optimizer *optimizer = rf_optimizer_from(g, config, job->data.examples[RF_TRAINING]);
    rf_value loss = RF_NONE;
    RF_WITH (rf_scope_name(g, "step")) {
        loss = rf_add_penalties(g, rf_mean(g, comparison->losses), job->model.penalty);
        job->totals = rf_totals_build(g, config->metrics, comparison);
        if (!config->async)
            rf_optimizer_set_sync(optimizer, add_agreement(job));
    }
    job->update = rf_optimizer_minimize(optimizer, loss, rf_global_step(g));
    if (rf_value_is_valid(job->model.updates))
        job->update = rf_group(g, RF_LIST(job->update, job->model.updates));
    job->n_saved_variables = rf_job_count_variables(job, RF_GLOBAL_VARIABLES);
    if (config->async)
        add_tickets(job);
    job->initialize = rf_global_variables_initializer(g);
    return rf_graph_status(g);
}
