/* Dealing a host's ranks out to its adapters. */
#ifndef RF_TRANSPORT_VERBS_PORT_SPREAD_H
#define RF_TRANSPORT_VERBS_PORT_SPREAD_H

#include "transport/peers.h"
#include "transport/verbs/rdma.h"

/* The index of this rank's port among `equals`: of those nearest to its part of the host, the one
 * with the fewest ranks. Each rank works out the others' ports for itself. */
rf_status rf_rdma_spread(const rf_rdma_ports *equals, const rf_peers *peers, size_t *out);

#endif
