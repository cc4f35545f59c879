/* rankflow export. */
#include "command.h"

static int run_export(const arguments *args)
{
    (void)args;
    (void)rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command export");
    return refuse();
}

const command export_command = {
    .name = "export",
    .operand = "MODEL",
    .summary = "Not in this version",
    .run = run_export,
    .flags = { json_flags },
};
