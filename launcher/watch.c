/* rankflow watch. */
#include "command.h"

static int run_watch(const arguments *args)
{
    (void)args;
    (void)rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command watch");
    return refuse();
}

const command watch_command = {
    .name = "watch",
    .operand = "DIR",
    .summary = "Not in this version",
    .run = run_watch,
    .flags = { json_flags },
};
