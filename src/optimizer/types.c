/* Which optimizers there are, and their settings. */
#include <math.h>
#include <string.h>

#include "optimizer/optimizer.h"

typedef enum {
    ZERO_OR_ONE,
    FRACTION,
    POSITIVE,
    NOT_NEGATIVE,
    NOT_POSITIVE,
} range;

/* Tables end with { 0 }. */
typedef struct rf_optimizer_setting {
    const char *name;
    double initial;
    int index;
    range allowed;
} setting_def;

static const setting_def common_settings[] = {
    { "clipvalue", 0, RF_OPTIMIZER_CLIP_VALUE, POSITIVE },
    { "global_clipnorm", 0, RF_OPTIMIZER_CLIP_NORM, POSITIVE },
    { 0 },
};

static const setting_def momentum_settings[] = {
    { "momentum", 0.9, RF_UPDATE_MOMENTUM, NOT_NEGATIVE },
    { "nesterov", 0, RF_OPTIMIZER_NESTEROV, ZERO_OR_ONE },
    { 0 },
};

static const setting_def adagrad_settings[] = {
    { "initial_accumulator_value", 0.1, RF_OPTIMIZER_INITIAL_SQUARES, POSITIVE },
    { 0 },
};

static const setting_def rowwise_adagrad_settings[] = {
    { "initial_accumulator_value", 0.1, RF_OPTIMIZER_INITIAL_SQUARES, NOT_NEGATIVE },
    { "epsilon", 1e-10, RF_UPDATE_EPSILON, POSITIVE },
    { 0 },
};

static const setting_def rmsprop_settings[] = {
    { "rho", 0.9, RF_UPDATE_RHO, FRACTION },
    { "momentum", 0, RF_UPDATE_MOMENTUM, NOT_NEGATIVE },
    { "epsilon", 1e-10, RF_UPDATE_EPSILON, NOT_NEGATIVE },
    { "centered", 0, RF_OPTIMIZER_CENTERED, ZERO_OR_ONE },
    { "initial_accumulator_value", 1, RF_OPTIMIZER_INITIAL_SQUARES, NOT_NEGATIVE },
    { 0 },
};

/* Adam's are all but the first. */
static const setting_def adamw_settings[] = {
    { "weight_decay", 0.004, RF_UPDATE_WEIGHT_DECAY, NOT_NEGATIVE },
    { "beta_1", 0.9, RF_UPDATE_MOMENTUM, FRACTION },
    { "beta_2", 0.999, RF_UPDATE_RHO, FRACTION },
    { "epsilon", 1e-8, RF_UPDATE_EPSILON, NOT_NEGATIVE },
    { 0 },
};

static const setting_def ftrl_settings[] = {
    { "learning_rate_power", -0.5, RF_UPDATE_RATE_POWER, NOT_POSITIVE },
    { "initial_accumulator_value", 0.1, RF_OPTIMIZER_INITIAL_SQUARES, NOT_NEGATIVE },
    { "l1_regularization_strength", 0, RF_UPDATE_L1, NOT_NEGATIVE },
    { "l2_regularization_strength", 0, RF_UPDATE_L2, NOT_NEGATIVE },
    { "l2_shrinkage_regularization_strength", 0, RF_UPDATE_L2_SHRINKAGE, NOT_NEGATIVE },
    { "beta", 0, RF_OPTIMIZER_FTRL_BETA, NOT_NEGATIVE },
    { 0 },
};

/* clang-format off */
#define OPS(suffix) { &rf_op_apply_##suffix, &rf_op_sparse_apply_##suffix }
/* clang-format on */

static const rf_optimizer_type types[] = {
    { "sgd", "GradientDescent", .ops = OPS(gradient_descent) },
    { "momentum", "Momentum", OPS(momentum), { "accum" }, .settings = momentum_settings },
    { "adagrad", "Adagrad", OPS(adagrad), { "accum" }, .settings = adagrad_settings },
    { "rowwise_adagrad",
      "RowwiseAdagrad",
      { &rf_op_apply_adagrad_v2, &rf_op_sparse_apply_rowwise_adagrad },
      { "accum" },
      .settings = rowwise_adagrad_settings },
    { "rmsprop", "RMSProp", OPS(rms_prop), .slots = { "ms", "mom", "mg" }, rmsprop_settings,
      OPS(centered_rms_prop), RF_OPTIMIZER_CENTERED },
    { "adam", "Adam", OPS(adam), { "m", "v" }, .settings = adamw_settings + 1 },
    { "adamw", "AdamW", OPS(adamw), { "m", "v" }, .settings = adamw_settings },
    { "ftrl", "Ftrl", OPS(ftrl), .slots = { "accum", "linear" }, ftrl_settings, OPS(ftrl_v2),
      RF_UPDATE_L2_SHRINKAGE },
};

static rf_status create(rf_graph *g, const char *name, double learning_rate, rf_optimizer **out)
{
    const rf_optimizer_type *type = NULL;
    for (size_t i = 0; name && i < RF_LENGTH(types); i++)
        if (strcmp(types[i].name, name) == 0)
            type = &types[i];
    if (!type)
        return rf_error(RF_ERR_NOT_FOUND,
                        "no optimizer \"%s\"; there are sgd, momentum, adagrad, rowwise_adagrad, "
                        "rmsprop, adam, adamw and ftrl",
                        name ? name : "(NULL)");
    if (!isfinite(learning_rate))
        return rf_error(RF_ERR_ARGUMENT, "the learning rate is %g", learning_rate);
    rf_optimizer *optimizer = rf_pool_alloc(&g->pool, 1, sizeof *optimizer);
    if (!optimizer)
        return RF_ERR_MEMORY;
    *optimizer = (rf_optimizer){ g, type, .settings[RF_UPDATE_RATE] = learning_rate };
    for (const setting_def *setting = type->settings; setting && setting->name; setting++)
        optimizer->settings[setting->index] = setting->initial;
    *out = optimizer;
    return RF_OK;
}

rf_optimizer *rf_optimizer_create(rf_graph *g, const char *type, double learning_rate)
{
    rf_optimizer *optimizer = NULL;
    g = rf_graph_building(g);
    if (g)
        rf_graph_fail(g, create(g, type, learning_rate, &optimizer));
    return optimizer;
}

static const setting_def *find_setting(const setting_def *table, const char *name)
{
    for (; name && table && table->name; table++)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

static rf_status check_range(const setting_def *setting, double value)
{
    const struct {
        bool holds;
        const char *text;
    } ranges[] = {
        [ZERO_OR_ONE] = { value == 0 || value == 1, "{0, 1}" },
        [FRACTION] = { value >= 0 && value < 1, "[0, 1)" },
        [POSITIVE] = { value > 0, "(0, inf)" },
        [NOT_NEGATIVE] = { value >= 0, "[0, inf)" },
        [NOT_POSITIVE] = { value <= 0, "(-inf, 0]" },
    };
    if (isfinite(value) && ranges[setting->allowed].holds)
        return RF_OK;
    return rf_error(RF_ERR_ARGUMENT, "%s is %g, outside %s", setting->name, value,
                    ranges[setting->allowed].text);
}

static rf_status set(rf_optimizer *optimizer, const char *name, double value)
{
    const setting_def *setting = find_setting(optimizer->type->settings, name);
    if (!setting)
        setting = find_setting(common_settings, name);
    if (!setting)
        return rf_error(RF_ERR_NOT_FOUND, "the optimizer %s has no setting \"%s\"",
                        optimizer->type->name, name ? name : "(NULL)");
    RF_TRY(check_range(setting, value));
    optimizer->settings[setting->index] = value;
    return RF_OK;
}

void rf_optimizer_set(rf_optimizer *optimizer, const char *setting, double value)
{
    if (optimizer)
        rf_graph_fail(optimizer->graph, set(optimizer, setting, value));
}
