/* Bytes that depend on a seed and on their place, so that a receiver can check them by itself. */
#ifndef RF_TOOLS_NETBENCH_PAYLOAD_H
#define RF_TOOLS_NETBENCH_PAYLOAD_H

#include "transport/transport.h"

/* No byte is zero, so a cleared buffer never passes for one that has been received. */
void rf_payload_fill(void *data, size_t bytes, uint64_t seed);

/* Of a channel on which `rank` has received. Errors: RF_ERR_NETWORK. */
rf_status rf_payload_check(const rf_channel *channel, int rank, uint64_t seed);

#endif
