#include "train/config/config.h"

#include "yaml/schema.h"

rf_status rf_config_put_integer(rf_config *config, const char *section, const char *name, int value)
{
    rf_setting *map = rf_setting_get(config->root, section);
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    RF_TRY(rf_setting_put_text(&config->pool, map, name, text));
    return rf_check_integer(&config->pool, &(rf_key){ RF_FROM(0) }, rf_setting_get(map, name));
}

void rf_config_release(rf_config *config)
{
    free(config->text);
    free(config->inputs.at);
    rf_pin_release(&config->trained_pin);
    rf_pool_release(&config->pool);
    *config = (rf_config){ 0 };
}

rf_status rf_config_set_workers(rf_config *config, int workers)
{
    config->workers = workers;
    RF_TRY(rf_config_put_integer(config, "cluster", "workers", workers));
    free(config->text);
    config->text = NULL;
    return rf_settings_format(config->root, &config->text);
}

rf_short_text rf_config_layout_text(const rf_config *config)
{
    char servers[48] = "with colocated variables";
    if (config->servers)
        snprintf(servers, sizeof servers, "and %d server%s%s", config->servers,
                 config->servers == 1 ? "" : "s", config->only_tables_on_ps ? " for tables" : "");
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%s on %d worker%s %s", config->mode, config->workers,
             config->workers == 1 ? "" : "s", servers);
    return out;
}
