/* `rankflow bench`: one trial over each transport in turn, and then rank 0's report on stdout. */
#ifndef RF_TOOLS_NETBENCH_PROGRAM_H
#define RF_TOOLS_NETBENCH_PROGRAM_H

#include "launch/ranks.h"
#include "tools/netbench/bench.h"
#include "tools/netbench/p2p.h"

typedef struct rf_bench_request {
    rf_bench bench;       /* with its settings, apart from the config. The caller releases it. */
    bool names_transport; /* so even "auto" is one trial, and not one for each transport */
    bool json;
    const char *plot; /* an SVG file, or NULL */
} rf_bench_request;

/* It borrows the request. */
rf_rank_program rf_bench_program(rf_bench_request *request);

#endif
