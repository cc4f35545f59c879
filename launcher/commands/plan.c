/* rankflow plan. It starts no ranks. */
#include "flag_values.h"
#include "launch/hosts/hostfile.h"
#include "tools/forecast/job_plan.h"
#include "train/state/continuation.h"

#define DEFAULT_LATENCY_US 25 /* TCP within a rack */

static const flag hosts_flags[] = {
    { "--hosts", "N", .summary = "that the ranks fill evenly (default: 1; with --gbps, one each)" },
    { 0 },
};

static rf_status read_hosts(const arguments *args, rf_job_plan *p)
{
    int ranks = p->config->workers + p->config->servers;
    size_t hosts = flag_value(args, "--gbps") ? (size_t)ranks : 1;
    if (flag_value(args, "--hostfile"))
        RF_TRY(rf_hostfile_count_used(flag_value(args, "--hostfile"), ranks, &hosts));
    RF_TRY(flag_count(args, "--hosts", 1, (size_t)ranks, &hosts));
    p->hosts = (int)hosts;
    return RF_OK;
}

static const flag forecast_flags[] = {
    { "--gbps", "RATE", .summary = "predict step times, with links of this many Gb/s" },
    { "--latency-us", "TIME", .summary = "and this latency, one way (default: 25)" },
    { "--worker-ms", "TIME", .summary = "a worker's compute per step (default: measured here)" },
    { "--servers-ms", "TIME", .summary = "that of all servers together (default: measured here)" },
    { 0 },
};

static rf_status read_forecast_flags(const arguments *args, rf_scaling *f)
{
    *f = (rf_scaling){ .latency_us = DEFAULT_LATENCY_US, .worker_ms = -1, .servers_ms = -1 };
    for (const flag *other = forecast_flags + 1; other->name; other++)
        if (flag_value(args, other->name) && !flag_value(args, "--gbps"))
            return rf_error(RF_ERR_ARGUMENT, "%s is for a prediction, which needs --gbps too",
                            other->name);
    RF_TRY(flag_number(args, "--gbps", 1e-6, 1e6, &f->gbps));
    RF_TRY(flag_number(args, "--latency-us", 0, 1e9, &f->latency_us));
    RF_TRY(flag_number(args, "--worker-ms", 0, 1e9, &f->worker_ms));
    return flag_number(args, "--servers-ms", 0, 1e9, &f->servers_ms);
}

static rf_status show_plan(const arguments *args, rf_config *config, rf_job_plan *p)
{
    RF_TRY(load_config(args, config));
    RF_TRY(rf_continuation_read(NULL, config));
    RF_TRY(read_forecast_flags(args, &p->forecast));
    RF_TRY(read_hosts(args, p));
    RF_TRY(rf_job_plan_make(p));
    if (flag_value(args, "--json"))
        return rf_json_print(stdout, rf_job_plan_json(p), RF_JSON_INDENTED);
    rf_job_plan_print(stdout, p);
    return RF_OK;
}

static int run_plan(const arguments *args)
{
    rf_config config;
    rf_job_plan p = { .config = &config };
    int exit_status = show_plan(args, &config, &p) == RF_OK ? EXIT_SUCCESS : rf_refuse();
    rf_job_plan_release(&p);
    rf_config_release(&config);
    return exit_status;
}

const command plan_command = {
    .name = "plan",
    .operand = "CONFIG",
    .summary = "Show placement, memory and bytes per step, without starting ranks",
    .run = run_plan,
    .flags = { mode_flags, set_flags, cluster_flags, hosts_flags, forecast_flags, json_flags },
};
