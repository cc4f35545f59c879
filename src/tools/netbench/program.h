/* `rankflow bench`: one trial over each transport in turn, and then rank 0's report on stdout. */
#ifndef RF_TOOLS_NETBENCH_PROGRAM_H
#define RF_TOOLS_NETBENCH_PROGRAM_H

#include "launch/rank_program.h"
#include "tools/netbench/request.h"

/* It borrows the request. */
rf_rank_program rf_bench_program(rf_bench_request *request);

#endif
