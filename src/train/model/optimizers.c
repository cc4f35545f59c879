#include "train/model/optimizers.h"

#include <fnmatch.h>
#include <string.h>

#include "base/spelling.h"
#include "graph/graph.h"
#include "train/model/layers/layer.h"
#include "train/model/schedules.h"

#define MAX_GROUPS 64

/* All keys but the learning rate, its schedule and the groups are settings of rf_optimizer_set().
 */
#define AT_LEAST_ZERO(name, fallback) name, rf_check_number, fallback, .max = FLT_MAX
#define POSITIVE(name, fallback) AT_LEAST_ZERO(name, fallback), .above_min = true
#define DECAY(name, fallback) name, rf_check_number, fallback, .max = 1, .below_max = true
#define LEARNING_RATE(fallback) AT_LEAST_ZERO("learning_rate", fallback)

/* Its keys are checked once those that it inherits are known. */
static rf_status check_is_group(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    (void)pool, (void)key;
    return value->kind == RF_SETTING_MAP
               ? RF_OK
               : rf_setting_refuse(value, "a map such as {variables: \"*/bias\", type: sgd}");
}

static const rf_key a_group = { .check = check_is_group }, a_pattern = { .check = rf_check_text };

static const rf_key group_keys[] = {
    { "variables", rf_check_list, .required = true, .min = 1, .max = RF_MAX_LAYERS,
      .table = &a_pattern },
    { "schedule", .check = rf_check_rate_schedule },
    { POSITIVE("clipvalue", NULL) },
    { 0 },
};

static const rf_key common_keys[] = {
    { "groups", rf_check_list, .max = MAX_GROUPS, .table = &a_group },
    { "schedule", .check = rf_check_rate_schedule },
    { POSITIVE("clipvalue", NULL) },
    { POSITIVE("global_clipnorm", NULL) },
    { 0 },
};

static const rf_key sgd_keys[] = {
    { LEARNING_RATE("0.01") },
    { 0 },
};

static const rf_key momentum_keys[] = {
    { LEARNING_RATE("0.01") },
    { "momentum", rf_check_number, "0.9", .max = 1 },
    { "nesterov", rf_check_bool, .fallback = "false" },
    { 0 },
};

static const rf_key adagrad_keys[] = {
    { LEARNING_RATE("0.001") },
    { POSITIVE("initial_accumulator_value", "0.1") },
    { 0 },
};

static const rf_key rowwise_adagrad_keys[] = {
    { LEARNING_RATE("0.001") },
    { AT_LEAST_ZERO("initial_accumulator_value", "0.1") },
    { POSITIVE("epsilon", "1e-10") },
    { 0 },
};

static const rf_key rmsprop_keys[] = {
    { LEARNING_RATE("0.001") },
    { DECAY("rho", "0.9") },
    { "momentum", rf_check_number, "0", .max = 1 },
    { POSITIVE("epsilon", "1e-10") },
    { "centered", rf_check_bool, .fallback = "false" },
    { AT_LEAST_ZERO("initial_accumulator_value", "1") },
    { 0 },
};

/* Adam's are all but the first. */
static const rf_key adamw_keys[] = {
    { AT_LEAST_ZERO("weight_decay", "0.004") },
    { LEARNING_RATE("0.001") },
    { DECAY("beta_1", "0.9") },
    { DECAY("beta_2", "0.999") },
    { POSITIVE("epsilon", "1e-8") },
    { 0 },
};

static const rf_key ftrl_keys[] = {
    { LEARNING_RATE("0.001") },
    { "learning_rate_power", rf_check_number, "-0.5", .min = -FLT_MAX, .max = 0 },
    { AT_LEAST_ZERO("initial_accumulator_value", "0.1") },
    { AT_LEAST_ZERO("l1_regularization_strength", "0") },
    { AT_LEAST_ZERO("l2_regularization_strength", "0") },
    { AT_LEAST_ZERO("l2_shrinkage_regularization_strength", "0") },
    { AT_LEAST_ZERO("beta", "0") },
    { 0 },
};

static const rf_variant types[] = {
    { "sgd", sgd_keys },         { "momentum", momentum_keys },
    { "adagrad", adagrad_keys }, { "rowwise_adagrad", rowwise_adagrad_keys },
    { "rmsprop", rmsprop_keys }, { "adam", adamw_keys + 1 },
    { "adamw", adamw_keys },     { "ftrl", ftrl_keys },
};

const rf_choices rf_optimizer_types = { RF_ROWS(types), .tag = "type", .common_keys = common_keys };

/* ---- Groups ---- */

/* A rate or a momentum that suits one type seldom suits another, so those have their defaults. */
static rf_status inherit(rf_pool *pool, const rf_setting *optimizer, rf_setting *group)
{
    rf_setting_drop_nulls(group);
    const char *type = rf_setting_text(group, "type");
    bool is_alike = !type || rf_choices_find(&rf_optimizer_types, type) == optimizer->row;
    for (const rf_setting *entry = optimizer->first; entry; entry = entry->next) {
        bool passes = is_alike ? !rf_word_in(entry->key, "groups schedule global_clipnorm")
                               : strcmp(entry->key, "clipvalue") == 0;
        if (passes && !rf_setting_get(group, entry->key))
            RF_TRY(rf_setting_put_text(pool, group, entry->key, entry->text));
    }
    return RF_OK;
}

rf_status rf_optimizer_resolve_groups(rf_pool *pool, const rf_setting *optimizer)
{
    static const rf_choices choices = { RF_ROWS(types), .tag = "type", .common_keys = group_keys };
    const rf_setting *groups = rf_setting_get(optimizer, "groups");
    for (rf_setting *group = groups ? groups->first : NULL; group; group = group->next) {
        if (rf_setting_get(group, "global_clipnorm"))
            return RF_SETTING_ERROR(group, "global_clipnorm covers all variables, so it belongs "
                                           "under optimizer, and not in a group");
        RF_TRY(inherit(pool, optimizer, group));
        RF_TRY(rf_check_variant(pool, &(rf_key){ .table = &choices }, group));
    }
    return RF_OK;
}

static bool matches(const rf_setting *pattern, const char *variable)
{
    return fnmatch(pattern->text, variable, 0) == 0 || rf_name_is_under(variable, pattern->text);
}

/* Moves the variables that the pattern matches to the front of `left`, and counts them. */
static rf_status take_matches(const rf_setting *pattern, rf_value *left, size_t n_left,
                              size_t *n_taken)
{
    rf_nearest nearest = { .word = pattern->text };
    size_t count = 0;
    for (size_t i = 0; i < n_left; i++) {
        rf_value variable = left[i];
        const char *name = rf_value_name(rf_value_node(variable));
        rf_nearest_offer(&nearest, name);
        if (matches(pattern, name)) {
            left[i] = left[count];
            left[count++] = variable;
        }
    }
    *n_taken += count;
    if (count)
        return RF_OK;
    if (!nearest.best)
        return RF_SETTING_ERROR(pattern,
                                "optimizer.groups: earlier patterns leave no variable for \"%s\"",
                                pattern->text);
    return RF_SETTING_ERROR(pattern,
                            "optimizer.groups: \"%s\" matches no trainable variable, or only those "
                            "of earlier patterns; the nearest other is \"%s\"",
                            pattern->text, nearest.best);
}

/* ---- Building ---- */

/* `settings` are the optimizer's, or a group's. */
static rf_optimizer *create(rf_graph *g, const rf_config *config, const rf_setting *settings,
                            int64_t examples)
{
    double rate = rf_setting_get(settings, "learning_rate")->number;
    rf_optimizer *optimizer = rf_optimizer_create(g, rf_setting_text(settings, "type"), rate);
    for (const rf_setting *entry = settings->first; entry; entry = entry->next)
        if (!rf_word_in(entry->key, "type learning_rate schedule groups variables"))
            rf_optimizer_set(optimizer, entry->key, entry->number);
    const rf_setting *schedule = rf_setting_get(settings, "schedule");
    if (!schedule)
        schedule = rf_setting_get(config->optimizer, "schedule");
    if (schedule)
        rf_optimizer_set_rate(optimizer, rf_rate_from(g, config, schedule, rate, examples));
    return optimizer;
}

static rf_status add_groups(rf_graph *g, const rf_config *config, int64_t examples,
                            rf_optimizer *optimizer)
{
    size_t n_left = 0;
    const rf_value *trainable = rf_collection_get(g, RF_TRAINABLE_VARIABLES, &n_left);
    rf_value *left = rf_pool_copy(&g->pool, trainable, n_left, sizeof *left);
    if (!left)
        return RF_ERR_MEMORY;
    const rf_setting *groups = rf_setting_get(config->optimizer, "groups");
    for (const rf_setting *group = groups->first; group; group = group->next) {
        size_t count = 0;
        for (const rf_setting *pattern = rf_setting_get(group, "variables")->first; pattern;
             pattern = pattern->next)
            RF_TRY(take_matches(pattern, left + count, n_left - count, &count));
        rf_optimizer_add_group(optimizer, left, count, create(g, config, group, examples));
        left += count;
        n_left -= count;
    }
    return RF_OK;
}

rf_optimizer *rf_optimizer_from(rf_graph *g, const rf_config *config, int64_t examples)
{
    rf_optimizer *optimizer = create(g, config, config->optimizer, examples);
    rf_optimizer_set_wire_dtype(optimizer, rf_setting_find(config->root, "train.wire_dtype")->text);
    if (optimizer && rf_setting_get(config->optimizer, "groups"))
        rf_graph_fail(g, add_groups(g, config, examples, optimizer));
    return optimizer;
}
