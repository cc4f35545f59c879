/* Channels between the ranks of one host, through their shared heaps. */
#ifndef RF_TRANSPORT_SHM_CHANNELS_H
#define RF_TRANSPORT_SHM_CHANNELS_H

#include "transport/peers.h"
#include "transport/transport.h"

/* Local. `heaps` has each rank's, and `mpi` introduces the ends of each channel. Both transports
 * must have been polled for the last time when either closes.
 *
 * Errors: RF_ERR_UNSUPPORTED, with the reason, if a rank on this host is out of reach. */
rf_status rf_shm_transport_open(const rf_peers *peers, const rf_shm_segment_name *heaps,
                                rf_transport *mpi, size_t max_message, rf_transport **out);

#endif
