#include "train/model/optimizers.h"

#include "base/spelling.h"
#include "train/model/schedules.h"

/* All keys but the learning rate and its schedule are settings of rf_optimizer_set(). */
#define AT_LEAST_ZERO(name, fallback) name, rf_check_number, fallback, .max = FLT_MAX
#define POSITIVE(name, fallback) AT_LEAST_ZERO(name, fallback), .above_min = true
#define DECAY(name, fallback) name, rf_check_number, fallback, .max = 1, .below_max = true
#define LEARNING_RATE(fallback) AT_LEAST_ZERO("learning_rate", fallback)

static const rf_key common_keys[] = {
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

rf_optimizer *rf_optimizer_from(rf_graph *g, const rf_config *config, int64_t examples)
{
    const rf_setting *settings = config->optimizer;
    const rf_variant *type = settings->row;
    rf_optimizer *optimizer =
        rf_optimizer_create(g, type->name, rf_setting_get(settings, "learning_rate")->number);
    for (const rf_setting *entry = settings->first; entry; entry = entry->next)
        if (!rf_word_in(entry->key, "type learning_rate schedule"))
            rf_optimizer_set(optimizer, entry->key, entry->number);
    if (rf_setting_get(settings, "schedule"))
        rf_optimizer_set_rate(optimizer, rf_rate_from(g, config, examples));
    rf_optimizer_set_wire_dtype(optimizer, rf_setting_find(config->root, "train.wire_dtype")->text);
    return optimizer;
}
