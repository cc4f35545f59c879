/* Runs side by side: a panel for each quantity, which its validation values share. */
#ifndef RF_TRAIN_REPORT_HISTORY_PLOT_H
#define RF_TRAIN_REPORT_HISTORY_PLOT_H

#include "train/report/history.h"

typedef struct rf_history_view {
    const char *const *names; /* of the quantities to show; with none, all that tell something */
    size_t n_names;
    double smoothing; /* the past's weight in a moving average of the training values */
    bool log_scale;
} rf_history_view;

/* The figure borrows from the runs and the view. Release it even after a failure. */
rf_status rf_history_plot(const rf_history *runs, size_t n_runs, const rf_history_view *view,
                          rf_figure *figure);

#endif
