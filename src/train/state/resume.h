/* Going on from a checkpoint of the same job. */
#ifndef RF_TRAIN_STATE_RESUME_H
#define RF_TRAIN_STATE_RESUME_H

#include "train/job/job.h"

/* A device and a precision, as in "cuda in tf32". */
typedef struct rf_arithmetic {
    char text[32];
} rf_arithmetic;

rf_arithmetic rf_arithmetic_of(const rf_config *config);

/* How far a run has come. */
typedef struct rf_resume_point {
    int64_t step;
    rf_position position;
    bool epoch_is_over;       /* and has yet to be evaluated */
    bool ends_early;          /* and the config's length and early stopping are as they were then */
    rf_totals epoch_totals;   /* of the step's epoch so far; zeros if they are not known */
    rf_arithmetic arithmetic; /* of the launch that wrote it, once it is read from a checkpoint */
} rf_resume_point;

/* Gives the saver what identifies the job: the config, and the data's checksums. */
rf_status rf_resume_identify(const rf_job *job, rf_saver *saver);

/* Gives it the resume point, all but the step, for its next save. */
rf_status rf_resume_mark(const rf_job *job, rf_saver *saver, const rf_resume_point *point);

/* Real numbers are kept as texts, to the last bit. Reading yields whether there is one. */
rf_status rf_resume_set_number(rf_saver *saver, const char *key, double value);
bool rf_resume_number(rf_checkpoint *checkpoint, const char *key, double *out);

/* Reads a checkpoint's resume point. Fails, naming the difference, unless the job may go on from
 * it. */
rf_status rf_resume_check(const rf_job *job, rf_checkpoint *checkpoint, rf_resume_point *out);

/* For a job that resumes from `step`. If the run's model file is from a later step, whose
 * checkpoint is gone, the job must be one that could go on from that model too. */
rf_status rf_resume_check_model(const rf_job *job, const char *path, int64_t step);

#endif
