/* rankflow inspect. It starts no ranks. */
#include "tools/inspect/inspect.h"

#include "command.h"

static int run_inspect(const arguments *args)
{
    rf_failure damage = { 0 };
    if (rf_inspect(args->operand, flag_value(args, "--json"), stdout, &damage) != RF_OK)
        return rf_refuse();
    if (damage.status == RF_OK)
        return EXIT_SUCCESS;
    fflush(stdout);
    rf_report("%s", damage.message);
    return EXIT_FAILURE;
}

const command inspect_command = {
    .name = "inspect",
    .operand = "FILE",
    .summary = "Show what a run, a checkpoint, a model or a graph holds, and verify checksums",
    .run = run_inspect,
    .flags = { json_flags },
};
