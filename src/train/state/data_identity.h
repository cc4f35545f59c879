/* The data that a run was trained on. It is known by its values, so its files may move or change
 * format. */
#ifndef RF_TRAIN_STATE_DATA_IDENTITY_H
#define RF_TRAIN_STATE_DATA_IDENTITY_H

#include "train/job/job.h"

/* Makes every later save hold a fingerprint of each input in each split. */
rf_status rf_data_identify(const rf_dataset *data, rf_saver *saver);

/* Refuses to resume from a checkpoint that was trained on other data. */
rf_status rf_data_check_resumed(const rf_dataset *data, rf_checkpoint *checkpoint);

/* For a trained model that is evaluated on its run's validation data. Refuses examples that are not
 * those, unless a flag has named other files. */
rf_status rf_data_check_evaluated(const rf_job *job);

#endif
