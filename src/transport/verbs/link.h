/* The connection to one rank: two reliable-connected queue pairs, or lanes. Tensors go down one.
 * Credits go down the other, so that they never wait behind a large tensor.
 *
 * Whatever we post uses up one of the receives that the peer has posted. We hold a token for each
 * of those and post nothing without one, so the peer is never "not ready". It returns the tokens
 * with its own credits or, once it owes half of them, by themselves. */
#ifndef RF_TRANSPORT_VERBS_LINK_H
#define RF_TRANSPORT_VERBS_LINK_H

#include "transport/verbs/memory.h"

enum {
    RF_DATA_LANE,
    RF_CREDIT_LANE,
    RF_N_LANES
};

#define RF_QUEUES_PER_LINK (2 * RF_N_LANES)

/* Leave to write once into a receiver's buffer. */
typedef struct rf_credit {
    uint64_t address, capacity;
    uint32_t key;
    int32_t tag;                 /* negative if there are only tokens */
    uint32_t handle;             /* the receiver's name for the channel */
    uint16_t tokens[RF_N_LANES]; /* returned to the other end */
} rf_credit;

typedef struct rf_lane {
    struct ibv_qp *pair;
    uint32_t max_inline;
    uint32_t tokens, owed;
    /* Counts of requests, which wrap. One keeps its place in the send queue until we have seen the
     * completion of a signalled one that is no earlier. */
    uint32_t posted, signalled, retired;
} rf_lane;

typedef struct rf_verbs_link {
    int peer;
    uint32_t depth, first_packet;
    rf_lane lanes[RF_N_LANES];
    rf_credit *incoming, *outgoing; /* `depth` of each, in one region */
    rf_verbs_region *region;
} rf_verbs_link;

/* What the other end needs in order to connect. */
typedef struct rf_link_address {
    uint32_t pairs[RF_N_LANES], first_packet, depth;
} rf_link_address;

typedef struct rf_link_route {
    const rf_rdma_port *remote;
    rf_rdma_path path;
    int service_level, traffic_class;
    double patience; /* seconds within which a lost peer must be noticed */
} rf_link_route;

/* Posts all receives. Destroy the link even after a failure; a zeroed one is harmless. */
rf_status rf_link_create(rf_verbs_link *link, rf_verbs_device *device, rf_verbs_memory *memory,
                         int peer, const rf_link_route *route);
void rf_link_destroy(rf_verbs_link *link, rf_verbs_device *device, rf_verbs_memory *memory);

static inline bool rf_link_exists(const rf_verbs_link *link)
{
    return link->incoming != NULL;
}

rf_link_address rf_link_address_of(const rf_verbs_link *link);

/* After the first, the link receives. After the second it sends too, so that one must wait until
 * the other end has connected. */
rf_status rf_link_connect(rf_verbs_link *link, const rf_verbs_device *device,
                          const rf_link_route *route, const rf_link_address *remote);
void rf_link_take_tokens(rf_verbs_link *link, const rf_link_address *remote);

/* ---- Sending ---- */

typedef struct rf_link_write {
    const void *data;
    uint32_t bytes;
    const rf_verbs_region *region; /* NULL to send it inline */
    uint64_t address;
    uint32_t key, immediate;
    bool signal;
} rf_link_write;

bool rf_link_can_write(const rf_verbs_link *link);
rf_status rf_link_post_write(rf_verbs_link *link, const rf_link_write *write);

bool rf_link_can_credit(const rf_verbs_link *link);
bool rf_link_owes_tokens(const rf_verbs_link *link); /* so many that they are due */
rf_status rf_link_post_credit(rf_verbs_link *link, rf_credit credit); /* adds the tokens */

/* ---- Completions ---- */

typedef struct rf_link_event {
    enum {
        RF_LINK_SENT,    /* a lane's `retired` has moved on */
        RF_LINK_WRITTEN, /* by the peer: `bytes` and `immediate` */
        RF_LINK_CREDITED,
    } kind;
    uint32_t bytes, immediate;
    rf_credit credit;
} rf_link_event;

int rf_link_peer_of(const struct ibv_wc *completion);

/* Does the link's own accounting, and posts a used receive again. */
rf_status rf_link_complete(rf_verbs_link *link, const struct ibv_wc *completion,
                           rf_link_event *out);

#endif
