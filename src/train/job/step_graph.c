#include "train/job/step_graph.h"

#include "ops/replica/finite.h"
#include "train/model/optimizers.h"

static rf_status check_backups(const rf_config *config)
{
    const rf_setting *setting = rf_setting_find(config->root, "train.backup_workers");
    if (config->backup_workers && config->async)
        return RF_SETTING_ERROR(setting, "train.backup_workers is for the mode sync, not %s",
                                config->mode);
    if (config->backup_workers >= config->workers)
        return RF_SETTING_ERROR(
            setting,
            "train.backup_workers is %d, which leaves none of the %d worker%s to take a step",
            config->backup_workers, config->workers, config->workers == 1 ? "" : "s");
    return RF_OK;
}

rf_status rf_job_add_step(rf_job *job, const rf_comparison *comparisons)
{
    const rf_config *config = job->config;
    RF_TRY(check_backups(config));
    rf_graph *g = job->graph;
    rf_coordination *coordination = &job->coordination;
    job->optimizer = rf_optimizer_from(g, config, job->data.examples[RF_TRAINING]);
    rf_value loss = RF_NONE, check = RF_NONE;
    RF_WITH (rf_scope_name(g, "step")) {
        loss = rf_add_penalties(g, rf_objective_build(g, config, comparisons), job->model.penalty);
        job->totals = rf_totals_build(g, config, &job->scorecard, comparisons);
        rf_coordination_begin(coordination, config, job->optimizer, job->totals,
                              rf_scorecard_gradient_weight(config, &job->scorecard));
        /* The sum, since a worker with no examples has no mean. */
        rf_value sum = rf_slice(g, job->totals, RF_INTS(RF_TOTAL_LOSS), RF_INTS(1));
        check = rf_assert_finite(g, sum, "the loss", coordination->worker);
    }
    job->feeds[job->n_step_feeds++] = rf_coordination_as_feed(coordination);

    rf_value update = rf_optimizer_minimize(job->optimizer, loss, rf_global_step(g));
    RF_WITH (rf_scope_name(g, "pace"))
        rf_coordination_end(coordination, config, job->optimizer, update);
    const rf_value parts[] = { check, update, job->model.updates };
    job->update = rf_group(g, parts, RF_LENGTH(parts) - !rf_value_is_valid(job->model.updates));
    job->initialize = rf_global_variables_initializer(g);
    return rf_graph_status(g);
}
