/* A whole `rankflow train` in one call, for a program that mpirun or srun has started. Every rank
 * makes the same calls, from one thread. A failure comes back on all of them, and ends none. */
#ifndef RANKFLOW_JOB_H
#define RANKFLOW_JOB_H

#include "rankflow/status.h"

/* Whether this process is a rank: a launcher has started it, and not its user. Local. */
RF_API bool rf_is_launched(void);

/* Initialises MPI unless the program has, and keeps it going across any number of clusters and
 * runs, until the matching rf_ranks_leave(). Both wait for the other ranks as long as it takes. */
RF_API RF_MUST_CHECK rf_status rf_ranks_join(void);
RF_API void rf_ranks_leave(void);

/* Between those two: gives every rank the status and the message of the lowest rank that has
 * failed. RF_ERR_ABORTED counts only if none has another failure. */
RF_API RF_MUST_CHECK rf_status rf_ranks_agree(rf_status status);

typedef struct rf_train_options {
    size_t struct_size;
    const char *const *settings; /* each KEY=VALUE, as for --set */
    size_t n_settings;
    bool relative_to_cwd; /* the config's paths start from the current folder, not from its own */

    /* Workers call it after each step. Once it is true on any, the run is saved and stops. */
    bool (*must_stop)(void *context);
    void *context;
} rf_train_options;

/* Between those two as well: starts or resumes the run in `folder`. The config's `cluster.ps` ranks
 * are servers, and the rest are workers. Rank 0 shows the progress on stderr, and the folder's
 * summary.json then says whether the run is finished.
 *
 * Errors: those of rf_trainer_create() and rf_trainer_run(). After RF_ERR_NETWORK a rank is lost,
 *         so exit with a failure, and without rf_ranks_leave(). */
RF_API RF_MUST_CHECK rf_status rf_train(const char *config, const char *folder,
                                        const rf_train_options *options);

#endif
