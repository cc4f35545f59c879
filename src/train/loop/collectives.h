/* What the workers do together between steps. It has a graph of its own, which is never saved. */
#ifndef RF_TRAIN_LOOP_COLLECTIVES_H
#define RF_TRAIN_LOOP_COLLECTIVES_H

#include "base/status.h"
#include "rankflow.h"

#define RF_TEAM_MAX_TERMS 16

typedef struct rf_team {
    int worker, workers;
    rf_graph *graph;
    rf_session *session;
    rf_value terms, sums, parts, whole, memory;
} rf_team;

/* Close it even after a failure. */
rf_status rf_team_open(rf_cluster *cluster, rf_team *team);
void rf_team_close(rf_team *team);

/* Replaces each value by its sum over the workers. With no values it is a barrier.
 * Ranks: all workers. */
rf_status rf_team_sum(rf_team *team, double *values, size_t count);

/* Gives every worker the whole array, of which each has filled its own part and zeroed the rest.
 * Ranks: all workers. */
rf_status rf_team_join(rf_team *team, float *values, size_t count);

/* In bytes. */
typedef struct rf_rank_memory {
    double peak;                    /* resident */
    double host_room, process_room; /* as in rf_room */
} rf_rank_memory;

/* Of every rank, until the next call. Ranks: any one worker. */
rf_status rf_team_memory(rf_team *team, const rf_rank_memory **ranks, int *count);

/* Adds up every rank's peak resident memory. Ranks: any one worker. */
rf_status rf_team_peak_bytes(rf_team *team, double *out);

#endif
