/* Setting up the verbs transport over MPI, and probing the ways between its ports. */
#ifndef RF_TRANSPORT_VERBS_CONNECT_H
#define RF_TRANSPORT_VERBS_CONNECT_H

#include "transport/mpi/calls.h"
#include "transport/network.h"

typedef struct rf_verbs_request {
    const rf_peers *ranks;
    MPI_Comm comm;
    rf_mailbox *mailbox; /* which nobody reads before this returns */
    const rf_rdma_options *options;
    double timeout;
    size_t max_message;
    bool required; /* or else a pair that cannot be connected is left out, and rank 0 says why */
} rf_verbs_request;

/* Collective, and all ranks fail alike. `reaches` marks the ranks that verbs should reach, each of
 * which must mark this one, and afterwards those that it does. *out is set only if there are any.
 * It has no links yet: see handshake.h. */
rf_status rf_verbs_connect(const rf_verbs_request *request, bool *reaches, rf_transport **out);

#endif
