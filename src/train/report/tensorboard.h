/* What a launch writes for TensorBoard. The chief writes, and a write that fails only gives a
 * warning. Steps are global, and counted from 1. */
#ifndef RF_TRAIN_REPORT_TENSORBOARD_H
#define RF_TRAIN_REPORT_TENSORBOARD_H

#include "train/config/logging.h"
#include "train/job/worker.h"
#include "train/state/run_folder.h"
#include "train/state/train_state.h"

/* Off when zeroed. */
typedef struct rf_tensorboard {
    const rf_worker *worker;
    const char *run; /* its folder */
    rf_summary_writer *writer;
    rf_session *session; /* of its own, so that a step's results and plan stay as they are */
    rf_value histograms, images, gradients;  /* summaries, where they are asked for */
    int64_t frequency;                       /* see rf_logging */
    int64_t histograms_step, gradients_step; /* the latest that has them */
    bool owes_images, owes_partitions, has_warned;
} rf_tensorboard;

/* Refuses what the job cannot give. */
rf_status rf_tensorboard_check(const rf_job *job, const rf_logging *logging);

/* For a launch that goes on from `step`. Borrows the worker, and the path of the run folder.
 * Ranks: all workers. Close it even after a failure. */
rf_status rf_tensorboard_open(const rf_worker *worker, const rf_logging *logging, const char *run,
                              int64_t step, rf_tensorboard *out);
void rf_tensorboard_close(rf_tensorboard *tb);

/* With `only_validation`, leaves out what an earlier line of the same step has written. */
void rf_tensorboard_log(rf_tensorboard *tb, const rf_log_line *line, bool only_validation);

/* Whether the step must fetch `gradients` too. Synchronous workers all get the same answer. */
bool rf_tensorboard_wants_gradients(const rf_tensorboard *tb, int64_t step);

/* After a step, while its batch is still loaded. `gradients` is NULL unless it fetched them. */
rf_status rf_tensorboard_end_step(rf_tensorboard *tb, int64_t step, const rf_tensor *gradients);

static inline bool rf_tensorboard_is_owed(const rf_tensorboard *tb)
{
    return tb->owes_images || tb->owes_partitions;
}

/* Writes the histograms if they are due, as they always are at the launch's end. */
rf_status rf_tensorboard_end_epoch(rf_tensorboard *tb, const rf_train_state *state,
                                   bool ends_launch);

#endif
