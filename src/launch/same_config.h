/* On hosts that share no file system, ranks may find different files under the same names. */
#ifndef RF_LAUNCH_SAME_CONFIG_H
#define RF_LAUNCH_SAME_CONFIG_H

#include "train/config/config.h"

/* Compares this rank's program and config with rank 0's.
 *
 * Ranks:  all, though the result is each one's own.
 * Errors: RF_ERR_STATE, naming the first difference. */
rf_status rf_compare_with_rank_0(int rank, const rf_config *config);

#endif
