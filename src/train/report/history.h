/* What a run has logged, read from its folder while it may still be training. */
#ifndef RF_TRAIN_REPORT_HISTORY_H
#define RF_TRAIN_REPORT_HISTORY_H

#include "base/file.h"
#include "plot/plot.h"

#define RF_HISTORY_SPEED "examples_per_s"
#define RF_HISTORY_RATE "learning_rate"

typedef enum rf_run_state {
    RF_STATE_ABSENT, /* the folder is not a run's, or not yet */
    RF_STATE_RUNNING,
    RF_STATE_FINISHED,
    RF_STATE_STOPPED,     /* early, after a save */
    RF_STATE_INTERRUPTED, /* killed, or failed */
} rf_run_state;

/* One quantity by step. A value that was not finite is a NaN. */
typedef struct rf_track {
    char *name;
    RF_VECTOR(rf_point) points; /* none, if a resumed run has dropped them all */
} rf_track;

/* Set `folder`, which is borrowed, and zero the rest. */
typedef struct rf_history {
    const char *folder;
    rf_run_state state;
    RF_VECTOR(rf_track) tracks;
    double step, epoch; /* of the latest line; 0 before the first */
    size_t damaged_lines;

    /* The latest whole line, by which we know that the log has only grown since. */
    char *last_line;
    size_t last_length, bytes_read;
} rf_history;

/* Reads what is new. Leaves a half-written line for later, and starts again if the log has been
 * rewritten, as a resumed run does. */
rf_status rf_history_update(rf_history *history);
void rf_history_release(rf_history *history);

/* NULL if it has no points of that name. */
const rf_track *rf_history_track(const rf_history *history, const char *name);

#endif
