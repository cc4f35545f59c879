#include "train/config/heads.h"

#include <string.h>
#include <strings.h>

#include "base/spelling.h"
#include "train/config/inputs.h"
#include "train/config/score_names.h"

static const char *nearest_layer(const rf_config *config, const char *name)
{
    rf_nearest nearest = { .word = name };
    for (const rf_setting *layer = config->layers->first; layer; layer = layer->next)
        rf_nearest_offer(&nearest, rf_setting_text(layer, "name"));
    return nearest.best;
}

/* ---- Reading ---- */

static rf_status read_output(const rf_config *config, rf_head *head)
{
    const rf_setting *output = rf_setting_get(head->loss, "output");
    if (config->graph && (output || config->n_heads > 1))
        return RF_SETTING_ERROR(head->loss, "a graph has one head, whose output is model.output");
    if (!output && config->n_heads > 1)
        return RF_SETTING_ERROR(head->loss, "%s needs the key \"output\", as one of several heads",
                                rf_setting_path(head->loss).text);
    if (output && !rf_setting_get(config->layers, output->text))
        return RF_SETTING_ERROR(output, "%s: no layer is named \"%s\"; the nearest name is \"%s\"",
                                rf_setting_path(output).text, output->text,
                                nearest_layer(config, output->text));
    head->output = output          ? output->text
                   : config->graph ? rf_setting_text(config->graph, "output")
                                   : rf_setting_text(config->layers->last, "name");
    return RF_OK;
}

/* Scores such as val_OUTPUT_auc must be told apart, in any letter case. */
static rf_status check_score_names(const rf_config *config, const rf_head *head)
{
    const rf_setting *output = rf_setting_get(head->loss, "output");
    for (const rf_head *earlier = config->heads; earlier < head; earlier++)
        if (strcasecmp(earlier->output, head->output) == 0)
            return RF_SETTING_ERROR(output,
                                    "two heads would report their scores as \"%s\"; give one a "
                                    "layer of its own, such as a linear activation",
                                    head->output);
    if (strlen(head->output) > RF_MAX_OUTPUT_NAME)
        return RF_SETTING_ERROR(output, "the name of a head's layer may have at most %d characters",
                                RF_MAX_OUTPUT_NAME);
    rf_short_text prefix;
    snprintf(prefix.text, sizeof prefix.text, "%s_", head->output);
    if (strncasecmp(prefix.text, RF_VALIDATION_PREFIX, strlen(RF_VALIDATION_PREFIX)) == 0)
        return RF_SETTING_ERROR(output,
                                "the scores of \"%s\" would pass for validation scores; give the "
                                "layer another name",
                                head->output);
    return RF_OK;
}

static rf_status read_metrics(const rf_config *config, rf_head *head)
{
    static const rf_setting none = { RF_SETTING_LIST, .text = "" };
    const rf_setting *general = rf_setting_get(config->root, "metrics"),
                     *own = rf_setting_get(head->loss, "metrics"),
                     *weighted = rf_setting_get(head->loss, "weighted_metrics");
    if (general->count && config->n_heads > 1)
        return RF_SETTING_ERROR(general, "with several heads, list the metrics in each of them");
    if (general->count && own)
        return RF_SETTING_ERROR(own, "the config has both metrics and %s; keep one",
                                rf_setting_path(own).text);
    if (weighted && !rf_setting_get(head->loss, "sample_weight"))
        return RF_SETTING_ERROR(weighted, "%s needs a sample_weight beside it",
                                rf_setting_path(weighted).text);
    head->metrics = own ? own : general;
    head->weighted_metrics = weighted ? weighted : &none;
    return RF_OK;
}

rf_status rf_heads_read(rf_config *config)
{
    const rf_setting *loss = rf_setting_get(config->root, "loss");
    if (!loss && !rf_setting_get(config->graph, "loss"))
        return RF_SETTING_ERROR(config->root, "the config needs the key \"loss\"%s",
                                config->graph ? ", or model.loss" : "");
    bool is_list = loss && loss->kind == RF_SETTING_LIST;
    config->n_heads = is_list ? loss->count : 1;
    for (size_t i = 0; i < config->n_heads; i++) {
        rf_head *head = &config->heads[i];
        head->loss = i ? head[-1].loss->next : is_list ? loss->first : loss;
        RF_TRY(read_output(config, head));
        RF_TRY(config->n_heads > 1 ? check_score_names(config, head) : RF_OK);
        RF_TRY(read_metrics(config, head));
    }
    return RF_OK;
}

rf_status rf_heads_use_inputs(rf_config *config)
{
    static const char *const keys[] = { "target", "sample_weight", "candidate_ids",
                                        "candidate_sampling_probability" };
    for (const rf_head *head = config->heads; head < config->heads + config->n_heads; head++) {
        for (size_t i = 0; i < RF_LENGTH(keys); i++) {
            const rf_setting *name = rf_setting_get(head->loss, keys[i]);
            RF_TRY(name ? rf_inputs_use(config, name, NULL) : RF_OK);
        }
    }
    return RF_OK;
}

const rf_head *rf_heads_find(const rf_config *config, const char *output)
{
    for (const rf_head *head = config->heads; head < config->heads + config->n_heads; head++)
        if (strcmp(head->output, output) == 0)
            return head;
    return NULL;
}

/* ---- Another output ---- */

/* Adds the layer or input of that name to `needed`, with all that it is computed from. */
static rf_status mark_needed(const rf_config *config, const char *name, rf_map *needed)
{
    if (!name || rf_map_get(needed, name))
        return RF_OK;
    RF_TRY(rf_map_put(needed, name, needed));
    const rf_setting *layer = rf_setting_get(config->layers, name);
    if (!layer)
        return RF_OK;
    for (const rf_setting *in = rf_setting_get(layer, "input")->first; in; in = in->next)
        RF_TRY(mark_needed(config, in->text, needed));
    return mark_needed(config, rf_setting_text(layer, "weights"), needed);
}

rf_status rf_config_choose_layer(rf_config *config, const char *name)
{
    if (!name)
        return RF_OK;
    if (config->graph)
        return rf_error(RF_ERR_ARGUMENT, "--layer needs a model of layers, but this is a graph");
    config->chosen_layer = rf_setting_get(config->layers, name);
    if (!config->chosen_layer)
        return rf_error(RF_ERR_ARGUMENT,
                        "--layer: no layer is named \"%.80s\"; the nearest name is \"%s\"", name,
                        nearest_layer(config, name));
    rf_map needed = { 0 };
    rf_status status = mark_needed(config, name, &needed);
    for (size_t i = 0; i < config->inputs.count; i++)
        config->inputs.at[i].is_feature = rf_map_get(&needed, config->inputs.at[i].spec.name);
    rf_map_release(&needed, NULL);
    return status;
}
