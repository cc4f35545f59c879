/* The best value that a monitored score has had, which checkpoints carry from launch to launch. */
#ifndef RF_TRAIN_STATE_BEST_SCORE_H
#define RF_TRAIN_STATE_BEST_SCORE_H

#include "train/config/checkpoint.h"
#include "train/job/job.h"

typedef struct rf_best_score {
    double value;
    int64_t step, epoch; /* when it was reached; 0 until there is a record */
    int64_t waited;      /* epochs, for early stopping */
} rf_best_score;

/* Refuses a goal whose score the job will not have. */
rf_status rf_goal_check(const rf_goal *goal, const rf_job *job);

/* By more than min_delta. A NaN beats nothing. */
bool rf_goal_beats(const rf_goal *goal, double value, double other);
bool rf_best_score_is_beaten(const rf_best_score *record, const rf_goal *goal, double value);

/* Tells the user how the `value` of an epoch compares. */
void rf_best_score_report(const rf_best_score *record, const rf_goal *goal, int64_t epoch,
                          double value);

/* `name` starts the keys in the checkpoint. One that has no record of this goal gives zeros. */
rf_status rf_best_score_save(const rf_best_score *record, const rf_goal *goal, const char *name,
                             rf_saver *saver);
rf_best_score rf_best_score_read(const rf_goal *goal, const char *name, rf_checkpoint *checkpoint);

#endif
