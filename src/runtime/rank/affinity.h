/* Gives each worker a core of its own, where there are exactly as many as workers.
 *
 * Workers wake one another at each step, and Linux then tends to queue the woken one behind its
 * waker while another core idles. With cores to spare, or too few, it is left to place them. */
#ifndef RF_RUNTIME_RANK_AFFINITY_H
#define RF_RUNTIME_RANK_AFFINITY_H

#include <sched.h>

#include "rankflow/cluster.h"
#include "transport/peers.h"

/* The core for a rank, or -1 if it is to go wherever it may. */
int rf_core_of(const rf_peers *peers, int rank);

typedef struct rf_held_core {
    rf_cluster *cluster; /* NULL if no core is held */
    cpu_set_t before;
} rf_held_core;

/* Binds the calling thread and the service thread, unless the rank computes on several threads.
 * Only a hint. Threads that they start meanwhile are bound too. */
rf_held_core rf_core_hold(rf_cluster *cluster);
void rf_core_let_go(const rf_held_core *held);

#endif
