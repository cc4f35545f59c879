#include "train/config/checkpoint.h"

#include <math.h>
#include <string.h>

#include "base/spelling.h"
#include "train/config/score_names.h"

static const char *const mode_names[] = { "auto", "min", "max" };
static const rf_choices modes = { RF_ROWS(mode_names) };

/* Keras's is a number. */
static rf_status check_verbose(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    rf_status status = rf_check_bool(pool, key, value);
    if (status == RF_ERR_ARGUMENT)
        status = rf_check_integer(pool, key, value);
    return rf_setting_reword(status, value, "0, 1, true or false");
}

const rf_key rf_checkpoint_keys[] = {
    { "every_steps", rf_check_integer, "1000", RF_FROM(0) },
    /* Nine minutes, which leaves one of ten for the writing. */
    { "every_seconds", rf_check_number, "540", .max = FLT_MAX },
    { "period", rf_check_integer, RF_FROM(1) },
    { "monitor", rf_check_score_name, .fallback = "val_loss" },
    { "mode", rf_check_choice, "auto", .table = &modes },
    { "save_best_only", rf_check_bool, .fallback = "false" },
    { "save_weights_only", rf_check_bool, .fallback = "false" },
    { "verbose", check_verbose, "0", .max = 1 },
    { "keep", rf_check_integer, "5", .min = 1, .max = INT32_MAX },
    { 0 },
};

const rf_key rf_early_stopping_keys[] = {
    { "monitor", rf_check_score_name, .fallback = "val_loss" },
    { "mode", rf_check_choice, "auto", .table = &modes },
    { "patience", rf_check_integer, "0", RF_FROM(0) },
    { "min_delta", rf_check_number, "0", .max = FLT_MAX },
    { "baseline", rf_check_number, RF_ANY_FLOAT },
    { "start_from_epoch", rf_check_integer, "0", RF_FROM(0) },
    { "restore_best_weights", rf_check_bool, .fallback = "false" },
    { "verbose", check_verbose, "0", .max = 1 },
    { 0 },
};

/* Losses and errors fall. Every other metric is a share of right answers. */
static bool rises_as_it_improves(const char *name)
{
    static const char *const falling[] = { "loss", "mae", "rmse", "perplexity" };
    if (strrchr(name, '_')) /* as in val_clicks_loss */
        name = strrchr(name, '_') + 1;
    for (size_t i = 0; i < RF_LENGTH(falling); i++)
        if (strcmp(name, falling[i]) == 0)
            return false;
    return true;
}

static rf_goal goal_from(const rf_setting *section)
{
    const rf_setting *monitor = rf_setting_get(section, "monitor");
    const rf_setting *min_delta = rf_setting_get(section, "min_delta");
    const char *mode = rf_setting_get(section, "mode")->text;
    bool higher =
        strcmp(mode, "auto") == 0 ? rises_as_it_improves(monitor->text) : strcmp(mode, "max") == 0;
    return (rf_goal){ monitor, higher, min_delta ? min_delta->number : 0 };
}

static bool has_default_series(const rf_setting *section)
{
    for (const rf_key *key = rf_checkpoint_keys; key->name; key++) {
        const rf_setting *given = rf_setting_get(section, key->name);
        if (rf_word_in(key->name, "every_steps every_seconds keep") &&
            strtod(given->text, NULL) != strtod(key->fallback, NULL))
            return false;
    }
    return !rf_setting_get(section, "period") &&
           !rf_setting_integer(section, "save_weights_only", 0);
}

rf_saving rf_saving_from(const rf_setting *root)
{
    const rf_setting *section = rf_setting_get(root, "checkpoint");
    double seconds = rf_setting_get(section, "every_seconds")->number;
    rf_saving saving = {
        .every_steps = rf_setting_integer(section, "every_steps", 0),
        .period = rf_setting_integer(section, "period", 0),
        .every_seconds = seconds > 0 ? seconds : (double)INFINITY,
        .weights_only = rf_setting_integer(section, "save_weights_only", 0),
        .verbose = rf_setting_integer(section, "verbose", 0),
        .keep = (int)rf_setting_integer(section, "keep", 0),
        .is_default = has_default_series(section),
    };
    if (rf_setting_integer(section, "save_best_only", 0)) {
        saving.goal = goal_from(section);
        saving.period = RF_MAX(saving.period, 1);
    }
    return saving;
}

rf_stopping rf_stopping_from(const rf_setting *root)
{
    const rf_setting *section = rf_setting_find(root, "train.early_stopping");
    if (!section)
        return (rf_stopping){ 0 };
    return (rf_stopping){
        .goal = goal_from(section),
        .baseline = rf_setting_get(section, "baseline"),
        .patience = rf_setting_integer(section, "patience", 0),
        .start_from_epoch = rf_setting_integer(section, "start_from_epoch", 0),
        .restores_best = rf_setting_integer(section, "restore_best_weights", 0),
        .verbose = rf_setting_integer(section, "verbose", 0),
    };
}
