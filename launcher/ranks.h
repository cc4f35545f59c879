/* For the commands that run on ranks: starting them, or being one of them. */
#ifndef RF_LAUNCHER_RANKS_H
#define RF_LAUNCHER_RANKS_H

#include "command.h"
#include "rankflow/cluster.h"

typedef struct rank_program {
    /* Runs in the launcher and on every rank. The config is released even after a failure. */
    rf_status (*load)(const arguments *args, rf_config *config);
    /* Runs on each worker, and returns its exit status. */
    int (*work)(const arguments *args, const rf_config *config, rf_cluster *cluster,
                double launched_at);
    /* In place of `work`: runs on every rank, with MPI started if there are ranks, and no cluster
     * open. */
    int (*run_everywhere)(const arguments *args, const rf_config *config);
    /* May be NULL. Runs on every rank as soon as MPI has started, before any collective that a dead
     * link would hold up. It ends the job if it finds one. */
    void (*check_links)(const arguments *args, double timeout);
    bool resumes;           /* when it is run again after a fault */
    bool one_rank_per_host; /* of a --hostfile, unless --workers gives their number */
} rank_program;

int run_on_ranks(const arguments *args, const rank_program *program);

/* Ends the whole job with this thread's message, unless `status` is RF_OK. */
void abort_on_failure(rf_cluster *cluster, rf_status status, int exit_status);

#endif
