#include "ranks.h"

#include <unistd.h>

#include "flag_values.h"
#include "train/state/output_path.h"

#define MAX_RESTARTS 1000000

static rf_status read_restarts(const arguments *args, int *out)
{
    const char *text = flag_value(args, "--restarts");
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    if (text && (*end || count < 0 || count > MAX_RESTARTS))
        return rf_error(RF_ERR_ARGUMENT, "--restarts takes a whole number from 0 to %d, not \"%s\"",
                        MAX_RESTARTS, text);
    *out = (int)count;
    return RF_OK;
}

/* The ranks never see the hostfile, so their checks of the outputs leave it out. */
static rf_status check_hostfile(const arguments *args, const char *hostfile)
{
    if (access(hostfile, R_OK) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", hostfile);
    static const char *const outputs[] = { "--output", "--trace" };
    const rf_source_path source = { hostfile, "the hostfile" };
    for (size_t i = 0; i < RF_LENGTH(outputs); i++) {
        const char *path = flag_value(args, outputs[i]);
        if (path)
            RF_TRY(rf_output_path_check(outputs[i], path,
                                        &(rf_protected){ .sources = &source, .n_sources = 1 }));
    }
    return RF_OK;
}

int run_on_ranks(const arguments *args, program_loader *load, rf_rank_program program)
{
    rf_launch launch = { .words = args->words,
                         .n_words = args->n_words,
                         .mpirun_words = args->mpirun_words,
                         .n_mpirun_words = args->n_mpirun_words,
                         .hostfile = flag_value(args, "--hostfile"),
                         .gives_workers = flag_value(args, "--workers"),
                         .gives_restarts = flag_value(args, "--restarts") };
    rf_launch_begin(&launch);
    rf_config config;
    rf_status status = load(args, program.context, &config);
    if (status == RF_OK && !launch.is_rank && launch.hostfile)
        status = check_hostfile(args, launch.hostfile);
    if (status == RF_OK && !launch.is_rank)
        status = read_restarts(args, &launch.restarts);
    size_t min_workers = 0;
    if (status == RF_OK)
        status = flag_count(args, "--min-workers", 1, INT_MAX, &min_workers);
    launch.min_workers = (int)min_workers;
    int exit_status = rf_launch_run(&launch, &program, &config, status);
    rf_config_release(&config);
    return exit_status;
}
