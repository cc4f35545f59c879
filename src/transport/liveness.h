/* How ranks learn that the job has failed, is to stop, or is aborted. It never polls: the network
 * calls it. It also implements the calls of network.h that only set or read that state. */
#ifndef RF_TRANSPORT_LIVENESS_H
#define RF_TRANSPORT_LIVENESS_H

#include <pthread.h>

#include "transport/heartbeat.h"
#include "transport/network.h"

typedef struct rf_liveness {
    rf_doorbell watchdog_bell;
    pthread_t watchdog;
    atomic_bool failed, closing;
    atomic_bool *stop_requested; /* as in rf_network_config */

    /* Under the network's lock. */
    rf_heartbeat heartbeat;
    rf_failure failure;
    int reporter; /* the rank that prints an abort's message */
    bool stop_announced, leaving;
} rf_liveness;

/* For a rank whose launcher ends the job when any rank fails: aborts then only exit. MPI_Abort
 * would leave no time to pass on the status. */
void rf_liveness_abort_by_exit(void);

/* ---- With the network's lock held ---- */

/* Sends an abort's message to the rank that reports for the job, unless this is the one. Returns
 * the seconds to leave that rank for ending the job. `n` may be NULL, here and in the next. */
double rf_liveness_pass_abort_on(rf_network *n, int exit_status, const char *message);

__attribute__((noreturn)) void rf_liveness_end_job(const rf_network *n, int exit_status,
                                                   const char *message);

/* Tells a rank that it has mail. */
void rf_liveness_ring(rf_network *n, int rank);

/* Ends the job for all ranks, with this thread's message, unless `status` is RF_OK. */
void rf_liveness_check(rf_network *n, rf_status status);

/* Takes mail of a negative kind. */
void rf_liveness_read(rf_network *n, const rf_mail *mail);

/* The last part of each poll, while the job has not failed. */
void rf_liveness_tick(rf_network *n);

#endif
