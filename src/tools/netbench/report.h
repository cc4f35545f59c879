/* A benchmark's results: as tables, as JSON and as a plot. */
#ifndef RF_TOOLS_NETBENCH_REPORT_H
#define RF_TOOLS_NETBENCH_REPORT_H

#include "tools/netbench/bench.h"

/* "Push and pull between 4 workers and 2 servers". Release it with free(); NULL without memory. */
char *rf_bench_heading(const rf_bench *bench);

rf_status rf_bench_write_text(FILE *stream, const rf_bench *bench);
json_t *rf_bench_json(const rf_bench *bench);
rf_status rf_bench_write_svg(const rf_bench *bench, const char *path);

#endif
