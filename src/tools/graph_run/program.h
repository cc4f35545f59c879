/* `rankflow run`. Worker 0 is the graph's one client, and every other rank runs what is placed on
 * it. The fetches go to the request's output, or to stdout. */
#ifndef RF_TOOLS_GRAPH_RUN_PROGRAM_H
#define RF_TOOLS_GRAPH_RUN_PROGRAM_H

#include "launch/rank_program.h"
#include "tools/graph_run/request.h"

/* It borrows the request. */
rf_rank_program rf_graph_run_program(rf_run_request *request);

#endif
