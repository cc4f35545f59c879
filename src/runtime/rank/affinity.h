/* Binds a rank, for a while, to its part of the host: see transport/topology.h.
 *
 * Its memory is then near its cores and its adapter. Sync workers also get cores of their own. They
 * wake one another at each step, and Linux tends to queue the woken one behind its waker while
 * another core idles. */
#ifndef RF_RUNTIME_RANK_AFFINITY_H
#define RF_RUNTIME_RANK_AFFINITY_H

#include "transport/topology.h"

struct rf_engine;

typedef struct rf_binding {
    rf_topology *topology; /* NULL if nothing is bound */
    cpu_set_t before, cores;
    bool has_memory_policy;
    pthread_t thread; /* that has the policy, which no other thread can lift */
} rf_binding;

/* Only a hint, so it cannot fail. It moves all of the process's threads, and those that they start
 * meanwhile. Ending a zeroed binding is harmless. */
rf_binding rf_binding_begin(const struct rf_engine *engine, rf_grain grain);
void rf_binding_end(rf_binding *binding);

#endif
