/* For the commands that run on ranks. */
#ifndef RF_LAUNCHER_RANKS_H
#define RF_LAUNCHER_RANKS_H

#include "command.h"
#include "launch/rank_program.h"

/* `read` is the result of reading the flags into the program's request. */
int run_on_ranks(const arguments *args, rf_rank_program program, rf_status read);

#endif
