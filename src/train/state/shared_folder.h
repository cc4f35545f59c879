/* Each server writes its own shard of a checkpoint, so all of them must see the run folder. */
#ifndef RF_TRAIN_STATE_SHARED_FOLDER_H
#define RF_TRAIN_STATE_SHARED_FOLDER_H

#include "rankflow/cluster.h"

/* Checks that each rank that holds variables sees this rank's `folder`, and may write to it. Does
 * nothing if they are all on this host, or if there is no such folder.
 *
 * Ranks:  any one worker.
 * Errors: RF_ERR_IO. */
rf_status rf_check_shared_folder(rf_cluster *cluster, const char *folder);

#endif
