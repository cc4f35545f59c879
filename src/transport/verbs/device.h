/* An open RDMA device, with the one completion queue that all connections share.
 *
 * A rank's threads sleep on its doorbell. So a thread of the device sleeps on the completion
 * channel for them, and rings. */
#ifndef RF_TRANSPORT_VERBS_DEVICE_H
#define RF_TRANSPORT_VERBS_DEVICE_H

#include <infiniband/verbs.h>
#include <pthread.h>

#include "transport/doorbell.h"
#include "transport/verbs/rdma.h"

typedef struct rf_verbs_device {
    rf_rdma_port port;
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    uint32_t depth; /* of each work queue; a power of two */
    int max_pairs;  /* max_qp, which all processes of the host share */
    int n_pairs;    /* that this rank has */
    int n_ranks;    /* of this job that use the device, for messages */

    rf_doorbell *bell;
    pthread_t waker;
    bool has_waker;
    int stop_fd;
    atomic_bool armed;
    _Atomic(const char *) fatal_event;
} rf_verbs_device;

/* With room for the completions of `n_queues` full work queues. `device` must not move afterwards.
 * Close it even after a failure, and only after all that was made on it. */
rf_status rf_verbs_device_open(rf_verbs_device *device, const rf_rdma_port *port, size_t n_queues,
                               rf_doorbell *bell);
void rf_verbs_device_close(rf_verbs_device *device);

/* Makes the next completion ring the bell. Returns true if that was not so already, in which case
 * one may have come unannounced. */
bool rf_verbs_device_arm(rf_verbs_device *device);

/* Never waits. *count is the room in `out`, and then the number taken. */
rf_status rf_verbs_device_poll(rf_verbs_device *device, struct ibv_wc *out, int *count);

/* For a queue pair that could not be made. */
rf_status rf_verbs_pair_error(const rf_verbs_device *device, int error);

/* For a verb that failed with `error`. `needed` is the locked memory that was wanted, if known. */
rf_status rf_verbs_error(int error, const char *doing, size_t needed);

#endif
