/* The curves of runs, live or finished, on stdout or as SVG. */
#ifndef RF_TOOLS_WATCH_WATCH_H
#define RF_TOOLS_WATCH_WATCH_H

#include "train/report/history_plot.h"

#define RF_MAX_WATCHED_RUNS 32

/* Set the first group, with only the `folder` of each run, and zero the rest. */
typedef struct rf_watch {
    rf_history runs[RF_MAX_WATCHED_RUNS];
    size_t n_runs;
    rf_history_view view;
    const char *output; /* an SVG file, or NULL */
    bool json, follows, once;
    double interval; /* in seconds */

    bool redraws;
} rf_watch;

/* Reads the runs, and refuses what could never be shown. Close it even after a failure. */
rf_status rf_watch_open(rf_watch *w);
void rf_watch_close(rf_watch *w);

/* Returns when there is nothing more to wait for, which for one that `follows` is never. */
rf_status rf_watch_run(rf_watch *w);

#endif
