/* The ranks that use each port of each host, and the pairs of them that probe the fabric.
 *
 * Whether packets get through depends on the ports, not on the ranks. So two ports are probed by
 * one pair of ranks, and a port's ranks take turns. Ports that only workers use exchange nothing
 * with those of other hosts, unless the workers host servers. They are not probed against each
 * other, but each against rank 0's. */
#ifndef RF_TRANSPORT_VERBS_PORT_GROUPS_H
#define RF_TRANSPORT_VERBS_PORT_GROUPS_H

#include "transport/peers.h"
#include "transport/verbs/rdma.h"

typedef struct rf_port_groups {
    int count;
    struct rf_port_group {
        int first_rank, size;
        bool talks_to_all; /* since it has a server or rank 0 */
    } * at;
    struct rf_port_user {
        int group, place; /* among the group's ranks */
    } * ranks;
} rf_port_groups;

/* `ports` has each rank's. Release the groups even after a failure. */
rf_status rf_port_groups_find(const rf_peers *peers, const rf_rdma_port *ports,
                              rf_port_groups *out);
void rf_port_groups_release(rf_port_groups *groups);

/* Whether these two ranks probe the way between their ports. Their order does not matter. */
bool rf_port_groups_probe(const rf_port_groups *groups, int a, int b);

#endif
