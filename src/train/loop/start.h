/* The beginning of a launch: checks all input, takes the run folder, and resumes or starts afresh.
 */
#ifndef RF_TRAIN_LOOP_START_H
#define RF_TRAIN_LOOP_START_H

#include "train/loop/trainer.h"

/* Opens every part of a trainer that is zeroed but for own_config and launched_at. */
rf_status rf_trainer_start(rf_trainer *t, const rf_config *config, rf_cluster *cluster,
                           const char *folder);

#endif
