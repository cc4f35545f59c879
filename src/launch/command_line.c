#include "launch/command_line.h"

#include <unistd.h>

#include "launch/signals.h"
#include "train/state/output_path.h"

/* The ranks never see the hostfile, so their checks of the outputs leave it out. */
static rf_status check_hostfile(const rf_command_line *line, const char *hostfile)
{
    if (access(hostfile, R_OK) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read the hostfile %s", hostfile);
    const rf_source_path source = { hostfile, "the hostfile" };
    for (size_t i = 0; i < line->n_outputs; i++)
        if (line->outputs[i].path)
            RF_TRY(rf_output_path_check(line->outputs[i].flag, line->outputs[i].path,
                                        &(rf_protected){ .sources = &source, .n_sources = 1 }));
    return RF_OK;
}

int rf_command_line_run(rf_command_line *line, const rf_rank_program *program, rf_status read)
{
    rf_launch *launch = &line->launch;
    if (program->catches_signals)
        rf_stop_catch_signals();
    rf_launch_begin(launch);
    rf_config config = { 0 };
    rf_status status = read;
    if (status == RF_OK)
        status = program->configure(program->context, line->overrides, &config);
    if (status == RF_OK && !launch->is_rank && launch->hostfile)
        status = check_hostfile(line, launch->hostfile);
    int exit_status = rf_launch_run(launch, program, &config, status);
    rf_config_release(&config);
    return exit_status;
}
