#include "train/job/data_fit.h"

#include <inttypes.h>
#include <string.h>

#include "base/spelling.h"
#include "tensor/tensor.h"
#include "train/config/inputs.h"

static rf_status check_metrics(const rf_job *job, const rf_input *target, rf_split split)
{
    const rf_setting *metric = rf_metric_of_classes(job->config->metrics);
    if (!metric || job->comparison.kind != RF_TARGET_NUMBERS)
        return RF_OK;
    for (int64_t first = 0; first < job->data.examples[split]; first += job->largest_batch) {
        rf_tensor targets;
        int64_t count = RF_MIN(job->largest_batch, job->data.examples[split] - first);
        RF_TRY(rf_input_read(target, split, job->data.rows[split] + first, count, &targets));
        int64_t bad = 0;
        rf_status status =
            rf_metrics_check_numbers(job->config->metrics, &job->comparison, &targets, &bad);
        if (status != RF_OK)
            return rf_error_wrap(status, "%s: \"%s\" at index %" PRId64, target->paths[split],
                                 target->name, job->data.rows[split][first + bad]);
    }
    return RF_OK;
}

/* Cross-entropy would take such probabilities for logits. */
static rf_status check_output(const rf_job *job)
{
    const rf_layer_output *output = &job->model.evaluation;
    if (job->config->trained || job->comparison.kind == RF_TARGET_NUMBERS ||
        !rf_word_in(output->activation, "softmax sigmoid") || rf_value_is_valid(output->logits))
        return RF_OK;
    return RF_SETTING_ERROR(job->config->loss,
                            "%s takes logits, but the model's %s comes before a dropout or a "
                            "change of shape; remove that activation, or make it the last layer",
                            rf_setting_text(job->config->loss, "type"), output->activation);
}

/* Ids are amounts only if there are two, or if the config lists them in an order of its own. */
static rf_status check_loss(const rf_job *job, const rf_input *target)
{
    const rf_input_spec *spec = &rf_inputs_find(job->config, target->name)->spec;
    if (job->config->trained || job->comparison.kind != RF_TARGET_NUMBERS || target->n_ids < 3 ||
        rf_input_lists_names(spec) || rf_inputs_find(job->config, target->name)->is_feature)
        return RF_OK;
    return RF_SETTING_ERROR(
        job->config->loss,
        "%s would take the ids of the names in \"%s\" for amounts; use "
        "softmax_cross_entropy for classes or type: number for amounts, or list "
        "the names in order in inputs.%s.vocabulary",
        rf_setting_text(job->config->loss, "type"), target->name, target->name);
}

rf_status rf_check_data_fit(const rf_job *job)
{
    RF_TRY(check_output(job));
    const char *target = rf_setting_text(job->config->loss, "target");
    for (const rf_input *input = job->data.inputs; input < job->data.inputs + job->data.n_inputs;
         input++) {
        if (!target || strcmp(input->name, target) != 0)
            continue;
        RF_TRY(check_loss(job, input));
        for (rf_split split = 0; split < RF_SPLITS; split++)
            if (input->arrays[split])
                RF_TRY(check_metrics(job, input, split));
    }
    return RF_OK;
}
