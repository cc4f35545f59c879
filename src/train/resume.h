/* Where a run's variables come from: a checkpoint of the same job, or `init_from`, or afresh. */
#ifndef RF_TRAIN_RESUME_H
#define RF_TRAIN_RESUME_H

#include "train/job.h"

/* How far a run has come. */
typedef struct rf_bookmark {
    int64_t step;
    rf_position position;
} rf_bookmark;

/* Gives the saver what identifies the job: the config, and the data's checksums. */
rf_status rf_resume_identify(const rf_job *job, rf_saver *saver);

rf_status rf_resume_save(rf_saver *saver, const char *prefix, rf_bookmark bookmark);

/* Reads a checkpoint's bookmark. Fails, naming the difference, unless the job may go on from it. */
rf_status rf_resume_check(const rf_job *job, const char *checkpoint, rf_bookmark *out);

/* Sets those variables from a run folder, a checkpoint, or any HDF5 file with /variables. */
rf_status rf_restore_variables(rf_session *session, const rf_value *variables, size_t count,
                               const char *model);

/* For a run with no checkpoint: initialises everything, applies `init_from`, and then adapts the
 * `normalize` layers. */
rf_status rf_start_afresh(rf_job *job, rf_session *session);

#endif
