#include "train/job/data_fit.h"

#include <inttypes.h>
#include <string.h>

#include "base/spelling.h"
#include "tensor/tensor.h"
#include "train/config/inputs.h"

/* The batch of a split that starts at example `first`. */
static rf_status read_batch(const rf_job *job, const rf_input *input, rf_split split, int64_t first,
                            rf_tensor *out)
{
    int64_t count = RF_MIN(job->largest_batch, job->data.examples[split] - first);
    return rf_input_read(input, split, job->data.rows[split] + first, count, out);
}

/* Such files spell their names in another way, or have the wrong column. Held-out examples are from
 * the training files, so theirs are simply new. */
static rf_status check_names(const rf_job *job, const rf_input *input, rf_split split)
{
    size_t n_names = input->vocabulary.names.count;
    if (job->config->trained || !n_names || (size_t)input->n_ids == n_names ||
        (split == RF_VALIDATION && job->config->held_out > 0))
        return RF_OK;
    for (int64_t first = 0; first < job->data.examples[split]; first += job->largest_batch) {
        rf_tensor ids;
        RF_TRY(read_batch(job, input, split, first, &ids));
        for (size_t i = 0, count = rf_tensor_count(&ids); i < count; i++)
            if (rf_tensor_int(&ids, i))
                return RF_OK;
    }
    if (split == RF_TRAINING)
        return rf_error(
            RF_ERR_ARGUMENT,
            "%s: every name of \"%s\" is unknown, since inputs.%s.vocabulary lists only "
            "others, such as \"%.80s\"; spell them alike",
            input->paths[split], input->name, input->name, input->vocabulary.names.at[0]);
    return rf_error(RF_ERR_ARGUMENT,
                    "%s: every name of \"%s\" is unknown: it has \"%.80s\", and the model's "
                    "vocabulary has names such as \"%.80s\"; spell them alike",
                    input->paths[split], input->name, input->unseen.first,
                    input->vocabulary.names.at[0]);
}

static rf_status check_metrics(const rf_job *job, const rf_input *target, rf_split split)
{
    const rf_setting *metric = rf_metric_of_classes(job->config->metrics);
    if (!metric || job->comparison.kind != RF_TARGET_NUMBERS)
        return RF_OK;
    for (int64_t first = 0; first < job->data.examples[split]; first += job->largest_batch) {
        rf_tensor targets;
        RF_TRY(read_batch(job, target, split, first, &targets));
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
        spec->vocabulary.count || rf_inputs_find(job->config, target->name)->is_feature)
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
        bool is_target = target && strcmp(input->name, target) == 0;
        if (is_target)
            RF_TRY(check_loss(job, input));
        for (rf_split split = 0; split < RF_SPLITS; split++)
            if (input->arrays[split])
                RF_TRY((is_target ? check_metrics : check_names)(job, input, split));
    }
    return RF_OK;
}
