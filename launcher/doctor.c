/* rankflow doctor. */
#include "command.h"

static int run_doctor(const arguments *args)
{
    (void)args;
    (void)rf_error(RF_ERR_UNSUPPORTED, "this version does not have the command doctor");
    return refuse();
}

const command doctor_command = {
    .name = "doctor",
    .operand = NULL,
    .summary = "Not in this version",
    .run = run_doctor,
    .flags = { json_flags },
};
