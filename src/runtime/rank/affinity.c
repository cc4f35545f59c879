#include "runtime/rank/affinity.h"

#include "runtime/rank/engine.h"

int rf_core_of(const rf_peers *peers, int rank)
{
    const cpu_set_t *cores = &peers->all[rank].cpu.cores;
    int workers = peers->all[rank].roles.workers, sharing = 0, before = 0;
    for (int other = 0; other < workers; other++) {
        if (!rf_peers_share_host(peers, rank, other))
            continue;
        if (!CPU_EQUAL(cores, &peers->all[other].cpu.cores))
            return -1; /* somebody has bound them already */
        sharing++;
        before += other < rank;
    }
    if (rank >= workers || sharing < 2 || sharing != CPU_COUNT(cores))
        return -1;
    size_t core = 0;
    while (!CPU_ISSET(core, cores) || before-- > 0)
        core++;
    return (int)core;
}

static void bind_threads(const rf_engine *engine, const cpu_set_t *cores)
{
    (void)pthread_setaffinity_np(pthread_self(), sizeof *cores, cores);
    if (engine->has_service)
        (void)pthread_setaffinity_np(engine->service, sizeof *cores, cores);
}

rf_held_core rf_core_hold(rf_cluster *cluster)
{
    const rf_engine *engine = rf_cluster_engine(cluster);
    const rf_peers *peers = rf_network_peers(engine->network);
    int core = engine->threads == 1 ? rf_core_of(peers, engine->rank) : -1;
    rf_held_core held = { 0 };
    if (core < 0 || sched_getaffinity(0, sizeof held.before, &held.before) != 0 ||
        !CPU_EQUAL(&held.before, &peers->all[engine->rank].cpu.cores))
        return held;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET((size_t)core, &own);
    bind_threads(engine, &own);
    held.cluster = cluster;
    return held;
}

void rf_core_let_go(const rf_held_core *held)
{
    if (held->cluster)
        bind_threads(rf_cluster_engine(held->cluster), &held->before);
}
