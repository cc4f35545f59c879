/* How a job goes on and how it ends: heartbeats, failure, stop, abort and the closing handshake.
 * This is the network's other half, and also implements the ways out in network.h. */
#ifndef RF_TRANSPORT_LIVENESS_H
#define RF_TRANSPORT_LIVENESS_H

#include <pthread.h>

#include "transport/heartbeat.h"
#include "transport/network.h"

typedef struct rf_liveness {
    rf_doorbell watchdog_bell;
    pthread_t watchdog;
    atomic_bool failed, closing;

    /* Under the network's lock. */
    rf_heartbeat heartbeat;
    rf_failure failure;
    int reporter; /* the rank that prints an abort's message */
    bool stop_announced, leaving;
} rf_liveness;

/* Forgets a stop that was requested of an earlier job. */
void rf_liveness_reset(void);

/* For a rank whose launcher ends the job when any rank fails: aborts then only exit. MPI_Abort
 * would leave no time to pass on the status. */
void rf_liveness_abort_by_exit(void);

/* Starts the heartbeat, as the last step in connecting the ranks. */
rf_status rf_liveness_start(rf_network *n);

/* Collective, unless the job has failed. Afterwards no message of ours is left inside MPI. */
rf_status rf_liveness_finish(rf_network *n);

/* ---- With the network's lock held ---- */

/* Ends the job for all ranks, with this thread's message, unless `status` is RF_OK. */
void rf_liveness_check(rf_network *n, rf_status status);

/* Takes mail of a negative kind. */
void rf_liveness_read(rf_network *n, const rf_mail *mail);

/* The last part of each poll, while the job has not failed. */
void rf_liveness_tick(rf_network *n);

#endif
