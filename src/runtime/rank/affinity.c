#include "runtime/rank/affinity.h"

#include "runtime/rank/engine.h"

rf_binding rf_binding_begin(const rf_engine *engine, rf_grain grain)
{
    const rf_peers *peers = rf_network_peers(engine->network);
    rf_binding b = { .before = peers->all[engine->rank].cpu.cores, .thread = pthread_self() };
    /* A worker with a GPU belongs near that, and we do not know where it is. */
    bool has_gpu = engine->gpus.each && engine->rank < engine->roles.workers;
    if (has_gpu || !rf_shares_cores_with_its_role(peers, engine->rank) ||
        rf_topology_open(&b.topology) != RF_OK)
        return b;
    b.cores = rf_topology_place(b.topology, peers, engine->rank, grain, engine->threads);
    if (CPU_EQUAL(&b.cores, &b.before) ||
        !rf_topology_bind_threads(b.topology, &b.before, &b.cores)) {
        rf_topology_close(b.topology);
        return (rf_binding){ 0 };
    }
    b.has_memory_policy = rf_topology_bind_memory(b.topology, &b.cores);
    return b;
}

void rf_binding_end(rf_binding *b)
{
    if (b->has_memory_policy && pthread_equal(b->thread, pthread_self()))
        rf_topology_unbind_memory(b->topology);
    if (b->topology)
        rf_unbind_threads(&b->cores, &b->before);
    rf_topology_close(b->topology);
    *b = (rf_binding){ 0 };
}
