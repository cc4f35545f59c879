/* Liveness. The ranks form a ring, in which each beats for the next and listens to the one before.
 * The cost per rank is the same in any size of job. One thread at a time. */
#ifndef RF_TRANSPORT_HEARTBEAT_H
#define RF_TRANSPORT_HEARTBEAT_H

#include "transport/peers.h"
#include "transport/transport.h"

#define RF_HEARTBEAT_TAG 1

typedef struct rf_heartbeat {
    const rf_peers *peers;
    rf_transport *transport;
    rf_channel *to_next, *from_previous;
    char beat, heard;
    double timeout, period;
    double last_check, last_beat, silence;
    bool said_goodbye, heard_goodbye;
} rf_heartbeat;

/* `heartbeat` must not move afterwards. */
rf_status rf_heartbeat_open(rf_heartbeat *heartbeat, const rf_peers *peers, rf_transport *transport,
                            double timeout);

/* Call at least once a period. Fails if the rank before this one has been silent for too long.
 * With `leaving`, sends the last beat. */
rf_status rf_heartbeat_check(rf_heartbeat *heartbeat, bool leaving);

/* Whether the last beats have gone both ways, so that it can be closed. */
bool rf_heartbeat_has_ended(const rf_heartbeat *heartbeat);
void rf_heartbeat_close(rf_heartbeat *heartbeat);

#endif
