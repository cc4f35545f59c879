/* MPI does not standardise its launcher. This is all that differs between those that we drive. */
#ifndef RF_LAUNCH_MPIRUN_DIALECT_H
#define RF_LAUNCH_MPIRUN_DIALECT_H

#include "launch/mpirun.h"

typedef struct mpirun_dialect {
    const char *programs[3]; /* the first that is on PATH; NULL after the last */
    const char *how_to_install;
    const char *hostfile_option;
    int ending_signal; /* on which it kills the ranks */

    /* Each writes a few words of the command line, and returns their end. The first may set
     * variables too. The second has a variable of ours reach every host. */
    const char **(*add_options)(const rf_mpirun_job *job, const char **words);
    const char **(*add_variable)(const char *name, const char **words);

    /* As in mpirun.h. The last two are NULL where there is nothing to do. */
    int (*signal_in)(int exit_status);
    void (*end_job)(int exit_status);
    void (*remove_files)(pid_t mpirun);
} mpirun_dialect;

extern const mpirun_dialect rf_open_mpi_dialect, rf_hydra_dialect;

bool rf_mpirun_was_given(const rf_mpirun_job *job, const char *part_of_a_word);
bool rf_mpirun_may_use_other_hosts(const rf_mpirun_job *job);

/* Whether the user's own arguments name hosts, so that the hostfile is not all there is to know. */
bool rf_mpirun_is_given_hosts(const rf_mpirun_job *job);

/* Whether each host's slots are filled before the next host gets a rank. */
bool rf_mpirun_fills_hosts_in_order(const rf_mpirun_job *job);

#endif
