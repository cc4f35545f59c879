/* Progress on stderr: a live bar on a terminal, and otherwise plain lines at a calm pace. */
#ifndef RF_TRAIN_REPORT_DISPLAY_H
#define RF_TRAIN_REPORT_DISPLAY_H

#include "train/config/logging.h"
#include "train/state/run_folder.h"

typedef struct rf_display {
    rf_verbosity verbosity;
    int64_t first_step, last_step, last_epoch; /* where the launch begins, and is to end */
    int64_t origin;                            /* where the run began */
    double began_at;
    double due_at; /* of the next rf_display_update() */
    double line_at;
    int evaluations; /* shown so far */
    bool is_live, has_bar;
} rf_display;

/* Sets all but the members before `began_at`, which the caller has set. */
void rf_display_start(rf_display *display);

/* The latest figures, between the lines of the log. */
void rf_display_update(rf_display *display, const rf_log_line *figures);

/* A line of the log, which is shown for good if it is worth it. */
void rf_display_log(rf_display *display, const rf_log_line *line, bool is_evaluated, bool is_last);

/* Takes the bar away. */
void rf_display_stop(rf_display *display);

#endif
