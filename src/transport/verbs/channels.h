/* The inside of the verbs transport, for the code that connects it. */
#ifndef RF_TRANSPORT_VERBS_CHANNELS_H
#define RF_TRANSPORT_VERBS_CHANNELS_H

#include "base/memory.h"
#include "transport/mpi/mailbox.h"
#include "transport/peers.h"
#include "transport/transport.h"
#include "transport/verbs/link.h"

#define RF_VERBS_BUCKETS 4096

typedef struct rf_verbs_channel rf_verbs_channel;

typedef struct rf_verbs_queue {
    rf_verbs_channel *first, *last;
} rf_verbs_queue;

typedef struct rf_verbs_peer {
    rf_verbs_link link;
    bool is_up; /* connected, and not failed since */
    rf_link_route route;
    size_t max_message;
    rf_verbs_queue to_credit, to_write, written; /* busy channels, by what they wait for */
    bool to_ring;
} rf_verbs_peer;

typedef struct rf_verbs_transport {
    rf_transport base;
    const rf_peers *ranks;
    rf_mailbox *mailbox;  /* borrowed, for handshakes */
    rf_rdma_port *ports;  /* by rank; a `number` of 0 for one that has none */
    rf_verbs_peer *peers; /* by rank */
    rf_verbs_device device;
    rf_verbs_memory memory;
    RF_VECTOR(rf_verbs_channel *) receivers;       /* by handle; NULL where one is free */
    size_t first_free;                             /* no handle below it is free */
    struct rf_verbs_slot *slots[RF_VERBS_BUCKETS]; /* hashed by peer and tag */
} rf_verbs_transport;

/* With no device and no links yet. */
rf_status rf_verbs_transport_create(const rf_peers *ranks, rf_mailbox *mailbox,
                                    rf_verbs_transport **out);

/* Ends the link, after which its channels may be closed even if they are busy. */
void rf_verbs_disconnect(rf_verbs_transport *t, int peer);

/* Names both ends of the link in this thread's message. */
rf_status rf_verbs_blame(const rf_verbs_transport *t, int peer, rf_status status);

#endif
