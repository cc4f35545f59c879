/* rankflow bench. */
#include "command.h"

static int run_bench(const arguments *args)
{
    (void)args;
    (void)rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command bench");
    return refuse();
}

const command bench_command = {
    .name = "bench",
    .operand = "KIND",
    .summary = "Not in this version",
    .run = run_bench,
    .flags = { json_flags },
};
