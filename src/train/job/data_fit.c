#include "train/job/data_fit.h"

#include "base/spelling.h"
#include "train/config/inputs.h"
#include "train/job/head_losses.h"

static rf_status check_batch_for_metrics(const rf_job *job, size_t head, const rf_tensor *targets,
                                         int64_t *example)
{
    const rf_head *settings = &job->config->heads[head];
    RF_TRY(rf_metrics_check_numbers(settings->metrics, &job->comparisons[head], targets, example));
    return rf_metrics_check_numbers(settings->weighted_metrics, &job->comparisons[head], targets,
                                    example);
}

static rf_status check_metrics(const rf_job *job, size_t head)
{
    const rf_head *settings = &job->config->heads[head];
    bool needs_classes =
        rf_metric_of_classes(settings->metrics) || rf_metric_of_classes(settings->weighted_metrics);
    return needs_classes && job->comparisons[head].kind == RF_TARGET_NUMBERS
               ? rf_head_check_input(job, head, "target", check_batch_for_metrics)
               : RF_OK;
}

/* Cross-entropy would take such probabilities for logits. */
static rf_status check_output(const rf_job *job, size_t head)
{
    const rf_setting *loss = job->config->heads[head].loss;
    const rf_layer_output *output = &job->model.heads[head].evaluation;
    if (job->config->trained || job->comparisons[head].kind == RF_TARGET_NUMBERS ||
        !rf_word_in(output->activation, "softmax sigmoid") || rf_value_is_valid(output->logits))
        return RF_OK;
    return RF_SETTING_ERROR(loss,
                            "%s takes logits, but the model's %s comes before a dropout or a "
                            "change of shape; remove that activation, or make it the last layer",
                            rf_setting_text(loss, "type"), output->activation);
}

/* Ids are amounts only if there are two, or if the config lists them in an order of its own. */
static rf_status check_loss(const rf_job *job, size_t head)
{
    const rf_setting *loss = job->config->heads[head].loss;
    const rf_input *target = rf_head_input(job, head, "target");
    const rf_input_files *files = target ? rf_inputs_find(job->config, target->name) : NULL;
    if (!target || job->config->trained || job->comparisons[head].kind != RF_TARGET_NUMBERS ||
        target->n_ids < 3 || rf_input_lists_names(&files->spec) || files->is_feature)
        return RF_OK;
    return RF_SETTING_ERROR(
        loss,
        "%s would take the ids of the names in \"%s\" for amounts; use "
        "softmax_cross_entropy for classes or type: number for amounts, or list "
        "the names in order in inputs.%s.vocabulary",
        rf_setting_text(loss, "type"), target->name, target->name);
}

rf_status rf_check_data_fit(const rf_job *job)
{
    for (size_t head = 0; head < job->config->n_heads; head++) {
        RF_TRY(check_output(job, head));
        RF_TRY(check_loss(job, head));
        RF_TRY(check_metrics(job, head));
    }
    return RF_OK;
}
