/* Latency and bandwidth between two ranks, by perftest's method. */
#ifndef RF_TOOLS_NETBENCH_P2P_H
#define RF_TOOLS_NETBENCH_P2P_H

#include "tools/netbench/carrier.h"
#include "tools/netbench/timing.h"

#define RF_MAX_WINDOW 64
/* Messages between confirmations. MPI would let a sender of small ones run ahead without limit. */
#define RF_MAX_STREAM ((size_t)4 * RF_MAX_WINDOW)

/* The messages in flight. Each has a buffer of its own to arrive in. */
size_t rf_p2p_window(size_t size);

typedef enum rf_p2p_test {
    RF_PING_PONG, /* half of each round trip is a sample of the latency */
    RF_ONE_WAY,   /* many messages in flight */
    RF_BOTH_WAYS, /* the same from each end at once; the bandwidth is the sum */
} rf_p2p_test;

typedef struct rf_p2p_request {
    rf_p2p_test test;
    int from, to;
    size_t size;
    rf_effort effort;
    char *memory; /* one for all carriers, since huge pages alone can change a figure by half */
} rf_p2p_request;

/* What a request of that size needs. */
size_t rf_p2p_memory_bytes(size_t size);

typedef struct rf_p2p_result {
    rf_latency latency; /* of a ping-pong */
    double bytes_per_s; /* of the other tests */
    double stalled;     /* the share of the time in which an end was waiting for a core */
} rf_p2p_result;

/* Collective: the other ranks sleep, and all get the result. Payloads are checked after the warm-up
 * and after the timed messages. */
rf_status rf_p2p_measure(const rf_carrier *carrier, const rf_p2p_request *request,
                         rf_p2p_result *out);

#endif
