/* Running a program on ranks. The process that the user starts is the only rank, or has mpirun
 * start its command line on each and supervises them. Under mpirun or srun it is one of them. */
#ifndef RF_LAUNCH_RANKS_H
#define RF_LAUNCH_RANKS_H

#include "launch/failure.h"
#include "launch/rank_program.h"

typedef struct rf_launch {
    char **words; /* the command line of each rank, after the program's name */
    size_t n_words;
    char **mpirun_words; /* the user's own arguments for mpirun */
    size_t n_mpirun_words;
    const char *hostfile; /* or NULL */
    int restarts;
    int min_workers;                    /* 0 for all of them */
    bool gives_workers, gives_restarts; /* on the command line, which mpirun must not contradict */

    /* Set by rf_launch_begin(). */
    double began_at; /* by rf_now() */
    bool is_rank;    /* mpirun or srun started this process */
} rf_launch;

/* Call it before the config is read. */
void rf_launch_begin(rf_launch *launch);

/* Returns the exit status. `loaded` is the result of reading the config, whose message must still
 * be this thread's: ranks report such a failure together. */
int rf_launch_run(const rf_launch *launch, const rf_rank_program *program, rf_config *config,
                  rf_status loaded);

#endif
