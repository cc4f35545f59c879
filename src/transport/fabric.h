/* What plans depend on of the network. All zeros describe ranks that share one host's memory. */
#ifndef RF_TRANSPORT_FABRIC_H
#define RF_TRANSPORT_FABRIC_H

#include "base/status.h"
#include "transport/roles.h"

typedef struct rf_fabric {
    /* All ranks agree on these four. */
    const int *hosts; /* by rank: the first rank of its host */
    bool spans_hosts;
    bool lacks_rdma;    /* no host has an adapter, so the cores copy what `mpi` carries */
    bool lacks_threads; /* some rank serves others only while its program is in one of our calls */

    bool copies_to_servers; /* some dedicated server cannot read this rank's tensors in place */
} rf_fabric;

/* What worker 0 would find, if the ranks filled `hosts` evenly and in order. Several hosts are
 * taken to have RDMA only if the transport requires it; one host is taken to be like this one. Sets
 * *shares_memory if the ranks of a host would use shm. Leaves `hosts` to the caller. */
rf_status rf_fabric_imagine(const char *transport, rf_roles roles, int hosts, rf_fabric *out,
                            bool *shares_memory);

#endif
