/* rankflow run. */
#include "command.h"

static int run_run(const arguments *args)
{
    (void)args;
    (void)rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command run");
    return refuse();
}

const command run_command = {
    .name = "run",
    .operand = "GRAPH",
    .summary = "Not in this version",
    .run = run_run,
    .flags = { json_flags },
};
