/* On hosts that share no file system, ranks may find different files under the same names. */
#ifndef RF_LAUNCHER_SAMENESS_H
#define RF_LAUNCHER_SAMENESS_H

#include "train/config.h"

/* Compares this rank's program and config with rank 0's.
 *
 * Ranks:  all, though the result is each one's own.
 * Errors: RF_ERR_STATE, naming the first difference. */
rf_status compare_with_rank_0(int rank, const rf_config *config);

#endif
