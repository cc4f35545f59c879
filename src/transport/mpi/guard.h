/* A deadline for MPI's blocking calls, which would wait for a frozen rank for ever. If it runs out,
 * a thread says so and ends the process with status 1. */
#ifndef RF_TRANSPORT_MPI_GUARD_H
#define RF_TRANSPORT_MPI_GUARD_H

#include <pthread.h>

#include "base/status.h"
#include "transport/doorbell.h"

#define RF_GAVE_UP "waited %g s for all ranks to %s"

typedef struct rf_mpi_guard {
    rf_doorbell done;
    const char *what;
    double limit;
    int rank;                 /* read beforehand, since MPI_Init changes the environment */
    atomic_bool has_progress; /* set it to begin the deadline anew */
    pthread_t thread;
} rf_mpi_guard;

/* `what` completes RF_GAVE_UP. The guard must not move until it has ended. */
rf_status rf_mpi_guard_begin(rf_mpi_guard *guard, const char *what, double timeout);
void rf_mpi_guard_end(rf_mpi_guard *guard);

#endif
