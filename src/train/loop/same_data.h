/* Checks at start-up that the ranks of a training run see the same files. */
#ifndef RF_TRAIN_LOOP_SAME_DATA_H
#define RF_TRAIN_LOOP_SAME_DATA_H

#include "data/dataset.h"
#include "train/loop/collectives.h"

/* Ranks:  all workers.
 * Errors: RF_ERR_STATE on a worker whose examples differ from the chief's. The others then wait, so
 *         abort the cluster. */
rf_status rf_agree_on_data(rf_collectives *team, const rf_dataset *data);

/* Checks that each rank that holds variables sees this rank's `folder`, and may write to it. Does
 * nothing if they are all on this host, or if there is no such folder.
 *
 * Ranks:  any one worker.
 * Errors: RF_ERR_IO. */
rf_status rf_check_shared_folder(rf_cluster *cluster, const char *folder);

#endif
