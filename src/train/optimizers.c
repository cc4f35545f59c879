#include "train/optimizers.h"

/* The learning rate comes first. The other keys are the settings of rf_optimizer_set(). */
#define LEARNING_RATE(fallback) "learning_rate", rf_check_number, fallback, .max = FLT_MAX
#define DECAY(name, fallback) name, rf_check_number, fallback, .max = 1, .below_max = true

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

static const rf_key adam_keys[] = {
    { LEARNING_RATE("0.001") },
    { DECAY("beta_1", "0.9") },
    { DECAY("beta_2", "0.999") },
    { "epsilon", rf_check_number, "1e-8", .max = FLT_MAX, .above_min = true },
    { 0 },
};

static const rf_variant types[] = {
    { "sgd", sgd_keys },
    { "momentum", momentum_keys },
    { "adam", adam_keys },
};

const rf_choices rf_optimizer_types = { RF_ROWS(types), .tag = "type",
                                        .absent = "adagrad rmsprop adamw ftrl" };

rf_optimizer *rf_optimizer_from(rf_graph *g, const rf_setting *settings)
{
    const rf_variant *type = settings->row;
    double learning_rate = rf_setting_get(settings, type->keys[0].name)->number;
    rf_optimizer *optimizer = rf_optimizer_create(g, type->name, learning_rate);
    for (const rf_key *key = type->keys + 1; key->name; key++)
        rf_optimizer_set(optimizer, key->name, rf_setting_get(settings, key->name)->number);
    return optimizer;
}
