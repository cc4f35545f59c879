/* The curves of runs, live or finished, on stdout or as SVG. */
#ifndef RF_TOOLS_WATCH_WATCH_H
#define RF_TOOLS_WATCH_WATCH_H

#include <stdbool.h>
#include <stddef.h>

#define RF_MAX_WATCHED_RUNS 32

typedef struct rf_watch_request {
    const char *const *folders;
    size_t n_folders;
    const char *const *metrics; /* with none, all that tell something */
    size_t n_metrics;
    double smoothing; /* the past's weight in a moving average of the training values */
    bool log_scale;
    const char *output; /* an SVG file, or NULL */
    bool json, follows, once;
    double interval; /* in seconds */
} rf_watch_request;

/* Returns when there is nothing more to wait for, which for a request that `follows` is never.
 * Reports any failure, and gives an exit status. */
int rf_watch(const rf_watch_request *request);

#endif
