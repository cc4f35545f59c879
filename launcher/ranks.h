/* For the commands that run on ranks. */
#ifndef RF_LAUNCHER_RANKS_H
#define RF_LAUNCHER_RANKS_H

#include "command.h"
#include "launch/ranks.h"

/* Reads the command line into the config and the program's context. It runs in the launcher and on
 * every rank. The config is released even after a failure. */
typedef rf_status program_loader(const arguments *args, void *context, rf_config *config);

int run_on_ranks(const arguments *args, program_loader *load, rf_rank_program program);

#endif
