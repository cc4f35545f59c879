#include "train/state/data_identity.h"

#include <inttypes.h>
#include <string.h>

#include "data/identifier.h"

#define GIVE_DATA "name the examples to evaluate with --data"

typedef rf_status checksum_function(rf_array *array, uint32_t *out);

static rf_short_text key_of(const rf_input *input, rf_split split)
{
    rf_short_text key;
    snprintf(key.text, sizeof key.text, "data.%s.%.170s", rf_split_name(split),
             rf_identifier(input->name).text);
    return key;
}

static rf_status take_fingerprint(const rf_dataset *data, const rf_input *input, rf_split split,
                                  checksum_function *take_checksum, rf_short_text *out)
{
    *out = (rf_short_text){ "absent" };
    rf_array *array = input->arrays[split];
    if (!array)
        return RF_OK;
    uint32_t checksum;
    RF_TRY(rf_input_checksum(input, split, take_checksum, &checksum));
    rf_tensor whole = rf_array_describe(array);
    snprintf(out->text, sizeof out->text,
             "%" PRId64 " examples from %s %.100s with checksum %08" PRIx32, data->examples[split],
             rf_dtype_name(whole.dtype), rf_shape_text(whole.shape).text, checksum);
    return RF_OK;
}

rf_status rf_data_identify(const rf_dataset *data, rf_saver *saver)
{
    for (const rf_input *input = data->inputs; input < data->inputs + data->n_inputs; input++) {
        for (rf_split split = 0; split < RF_SPLITS; split++) {
            rf_short_text print;
            RF_TRY(take_fingerprint(data, input, split, rf_array_checksum, &print));
            RF_TRY(rf_saver_set_text(saver, key_of(input, split).text, print.text));
        }
    }
    return RF_OK;
}

/* Version 0.1.0 stored a sampled checksum of a large array, so that one matches too. */
static rf_status compare(const rf_dataset *data, const rf_input *input, rf_split split,
                         rf_checkpoint *checkpoint, const char *remedy)
{
    const rf_short_text key = key_of(input, split);
    const char *before = NULL;
    rf_short_text now, sampled;
    RF_TRY(rf_checkpoint_text(checkpoint, key.text, &before));
    RF_TRY(take_fingerprint(data, input, split, rf_array_checksum, &now));
    if (strcmp(now.text, before) == 0)
        return RF_OK;
    RF_TRY(take_fingerprint(data, input, split, rf_array_sampled_checksum, &sampled));
    if (strcmp(sampled.text, before) == 0)
        return RF_OK;
    return rf_error(RF_ERR_STATE, "%s is %s, but was %s. Undo that change, or %s", key.text,
                    now.text, before, remedy);
}

rf_status rf_data_check_resumed(const rf_dataset *data, rf_checkpoint *checkpoint)
{
    for (const rf_input *input = data->inputs; input < data->inputs + data->n_inputs; input++)
        for (rf_split split = 0; split < RF_SPLITS; split++)
            RF_TRY(compare(data, input, split, checkpoint, "start a new run with another --out"));
    return RF_OK;
}

/* The model's own config has lines, and a flag has none. */
static bool is_set_by_flag(const rf_setting *setting)
{
    if (!setting)
        return false;
    for (const rf_setting *part = setting->first; part; part = part->next)
        if (is_set_by_flag(part))
            return true;
    return !setting->origin->has_lines;
}

static rf_status compare_validation(const rf_job *job, rf_checkpoint *checkpoint)
{
    const rf_dataset *data = &job->data;
    for (const rf_input *input = data->inputs; input < data->inputs + data->n_inputs; input++) {
        rf_status status = compare(data, input, RF_VALIDATION, checkpoint, GIVE_DATA);
        if (status != RF_OK)
            return rf_error_wrap(status, "the examples from %s differ from those of the run",
                                 input->paths[RF_VALIDATION]);
    }
    return RF_OK;
}

rf_status rf_data_check_evaluated(const rf_job *job)
{
    const rf_config *config = job->config;
    const bool is_held_out = config->held_out > 0;
    if (!is_held_out && is_set_by_flag(rf_setting_find(config->root, "data.validation")))
        return RF_OK;
    if (is_held_out && is_set_by_flag(rf_setting_get(config->root, "seed")))
        return rf_error(RF_ERR_ARGUMENT,
                        "another seed would hold out examples that the model was trained on; "
                        "leave it as it is, or " GIVE_DATA);
    rf_checkpoint *checkpoint = NULL;
    RF_TRY(rf_checkpoint_open(config->trained, &checkpoint));
    rf_status status = compare_validation(job, checkpoint);
    rf_checkpoint_destroy(checkpoint);
    return status;
}
