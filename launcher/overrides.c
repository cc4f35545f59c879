/* From the command line to a config. A flag is an override of one key, so the same checks apply. */
#include <string.h>

#include "command.h"

static rf_status from_setting(rf_pool *pool, const char *setting, rf_override *out)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        return rf_error(RF_ERR_ARGUMENT, "--set takes KEY=VALUE, not \"%s\"", setting);
    *out =
        (rf_override){ rf_pool_format(pool, "--set %.200s", setting),
                       rf_pool_format(pool, "%.*s", (int)(equals - setting), setting), equals + 1 };
    return out->origin && out->key ? RF_OK : RF_ERR_MEMORY;
}

static rf_status load(config_reader *read, rf_pool *pool, const arguments *args, rf_config *config)
{
    const rf_override flags[] = {
        { "--mode", "train.mode", args->mode },
        { "--workers", "cluster.workers", args->workers },
        { "--ps", "cluster.ps", args->ps },
        { "--transport", "cluster.transport", args->transport },
        { "--threads", "cluster.threads", args->threads },
        { "--timeout", "cluster.timeout", args->timeout },
    };
    size_t count = args->settings.count;
    rf_override *overrides = rf_pool_alloc(pool, count + RF_LENGTH(flags), sizeof *overrides);
    if (!overrides)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        RF_TRY(from_setting(pool, args->settings.at[i], &overrides[i]));
    for (size_t i = 0; i < RF_LENGTH(flags); i++)
        if (flags[i].value)
            overrides[count++] = flags[i];
    return read(args->operand, overrides, count, config);
}

rf_status load_config_with(config_reader *read, const arguments *args, rf_config *config)
{
    *config = (rf_config){ 0 };
    rf_pool pool = { 0 };
    rf_status status = load(read, &pool, args, config);
    rf_pool_release(&pool);
    return status;
}

rf_status load_config(const arguments *args, rf_config *config)
{
    return load_config_with(rf_config_load, args, config);
}
