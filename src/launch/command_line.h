/* From what a command line asks for to a config, and on to the ranks. */
#ifndef RF_LAUNCH_COMMAND_LINE_H
#define RF_LAUNCH_COMMAND_LINE_H

#include "launch/ranks.h"

/* A file that the command writes. */
typedef struct rf_named_output {
    const char *flag;
    const char *path; /* NULL if the flag was not given */
} rf_named_output;

typedef struct rf_command_line {
    rf_launch launch;
    rf_overrides overrides;
    const rf_named_output *outputs; /* none of which may be the hostfile */
    size_t n_outputs;
} rf_command_line;

/* Returns the exit status. `read` is the result of reading the command line, whose message must
 * still be this thread's: ranks report such a failure together. */
int rf_command_line_run(rf_command_line *line, const rf_rank_program *program, rf_status read);

#endif
