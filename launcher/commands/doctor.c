/* rankflow doctor. */
#include "ranks.h"
#include "tools/doctor/program.h"

static rf_status load(const arguments *args, void *unused, rf_config *config)
{
    (void)unused;
    return load_cluster_config(args, config);
}

static int run_doctor(const arguments *args)
{
    rf_doctor_options options = { .json = flag_value(args, "--json") };
    return run_on_ranks(args, load, rf_doctor_program(&options));
}

const command doctor_command = {
    .name = "doctor",
    .summary = "Check this machine, or every rank's, and suggest remedies",
    .run = run_doctor,
    .flags = { cluster_flags, json_flags },
    .starts_ranks = true,
};
