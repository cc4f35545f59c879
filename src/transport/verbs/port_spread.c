#include "transport/verbs/port_spread.h"

#include <limits.h>

#include "transport/topology.h"

static size_t choose(rf_topology *topology, const rf_rdma_ports *ports, const cpu_set_t *cores,
                     const int *users)
{
    size_t best = 0;
    int least = INT_MAX;
    for (size_t i = 0; i < ports->count; i++) {
        int distance = rf_topology_distance(topology, cores, &ports->at[i].near_cores);
        if (distance < least || (distance == least && users[i] < users[best]))
            best = i, least = distance;
    }
    return best;
}

rf_status rf_rdma_spread(const rf_rdma_ports *equals, const rf_peers *peers, size_t *out)
{
    *out = 0;
    if (equals->count == 1)
        return RF_OK;
    rf_topology *topology;
    RF_TRY(rf_topology_open(&topology));
    int users[RF_RDMA_MAX_PORTS] = { 0 };
    for (int turn = 0, rank = -1; rank != peers->rank; turn++) {
        rank = (peers->all[0].roles.workers + turn) % peers->size; /* servers, the busiest, first */
        if (!rf_peers_share_host(peers, rank, peers->rank))
            continue;
        cpu_set_t cores = rf_topology_place(topology, peers, rank, RF_BY_NUMA_NODE, 1);
        *out = choose(topology, equals, &cores, users);
        users[*out]++;
    }
    rf_topology_close(topology);
    return RF_OK;
}
