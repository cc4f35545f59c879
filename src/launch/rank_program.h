/* What a command runs on ranks. ranks.h starts them. */
#ifndef RF_LAUNCH_RANK_PROGRAM_H
#define RF_LAUNCH_RANK_PROGRAM_H

#include "rankflow/cluster.h"
#include "train/job/overrides.h"

typedef struct rf_config rf_config;

/* Each function gets `context`, and those that run the program return its exit status. */
typedef struct rf_rank_program {
    void *context;
    /* Reads the config. It runs in the launcher and on every rank, and the config is released even
     * after a failure. */
    rf_status (*configure)(void *context, rf_overrides overrides, rf_config *config);
    /* Runs on each worker. */
    int (*work)(void *context, const rf_config *config, rf_cluster *cluster, double launched_at);
    /* In place of `work`: runs on every rank, with MPI started if there are ranks, and no cluster
     * open. */
    int (*run_everywhere)(void *context, const rf_config *config);
    /* May be NULL. Runs on every rank as soon as MPI has started, before any collective that a dead
     * link would hold up. It ends the job if it finds one. */
    void (*check_links)(void *context, double timeout);
    bool catches_signals;   /* that ask it to stop, as signals.h describes */
    bool resumes;           /* when it is run again after a fault */
    bool one_rank_per_host; /* of a hostfile, unless the user gave the number of workers */
    bool fills_slots;       /* with that number, as training does, rather than the hosts in turn */
} rf_rank_program;

#endif
