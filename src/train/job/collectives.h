/* What the workers do together between steps. It has a graph of its own, which is never saved.
 *
 * Ranks: all workers, unless a function says otherwise. */
#ifndef RF_TRAIN_JOB_COLLECTIVES_H
#define RF_TRAIN_JOB_COLLECTIVES_H

#include "base/status.h"
#include "rankflow.h"

typedef struct rf_collectives {
    int worker, workers;
    rf_graph *graph;
    rf_session *session;
    rf_value reals, real_sums, words, word_sums, memory;
    int64_t *buffer; /* that feeds `words` */
} rf_collectives;

/* Close it even after a failure. */
rf_status rf_collectives_open(rf_cluster *cluster, rf_collectives *team);
void rf_collectives_close(rf_collectives *team);

/* Each of the functions below is a barrier too. */
rf_status rf_collectives_barrier(rf_collectives *team);

/* Replaces each value by its sum over the workers. */
rf_status rf_collectives_sum(rf_collectives *team, double *values, size_t count);

/* The same for a struct whose members are all int64_t. */
rf_status rf_collectives_sum_counts(rf_collectives *team, void *counts, size_t size);

/* Makes the flag true if it is on any worker. */
rf_status rf_collectives_any(rf_collectives *team, bool *flag);

/* Gives every worker the chief's bytes. */
rf_status rf_collectives_broadcast(rf_collectives *team, void *data, size_t size);

/* Gives every worker all the bytes, of which each has filled its own part and zeroed the rest. */
rf_status rf_collectives_gather(rf_collectives *team, void *data, size_t size);

/* In bytes. */
typedef struct rf_rank_memory {
    double peak;                              /* resident */
    double host_available, process_available; /* as in rf_memory_limits */
} rf_rank_memory;

/* Of every rank, until the next call. Ranks: any one worker. */
rf_status rf_collectives_memory(rf_collectives *team, const rf_rank_memory **ranks, int *count);

/* Adds up every rank's peak resident memory. Ranks: any one worker. */
rf_status rf_collectives_peak_bytes(rf_collectives *team, double *out);

#endif
