/* Starting and ending MPI. Starts and finishes nest, and only the outermost pair acts. */
#ifndef RF_TRANSPORT_MPI_STARTUP_H
#define RF_TRANSPORT_MPI_STARTUP_H

#include "base/status.h"

#define RF_DEFAULT_TIMEOUT 60.0

/* A wait that cannot tell which rank is missing goes on for so many seconds past its timeout, so
 * that whoever can tell speaks first. */
#define RF_BLIND_GRACE 4.0

/* The major version of the Open MPI that we were built with, or 0 for another MPI. */
int rf_open_mpi_version(void);

/* Whether mpirun, srun or the like started this process, or its program has initialised MPI. */
bool rf_mpi_launched(void);

/* What that launcher says of this process, even before MPI starts. 0 if it does not say. */
int rf_mpi_launch_rank(void);
int rf_mpi_launch_size(void);

/* For the waits of the functions below. Only a call before the outermost start counts. If it runs
 * out inside MPI_Init or MPI_Finalize, the process says so and exits with status 1. */
void rf_mpi_set_timeout(double seconds);

/* Initialises MPI unless the program has. Gives this process's place in MPI_COMM_WORLD. */
rf_status rf_mpi_start(int *rank, int *size);

/* Finalises MPI if we initialised it. Collective. */
void rf_mpi_finish(void);

/* Takes back a start, and leaves MPI initialised for another try. Local. */
void rf_mpi_cancel(void);

/* Whether the program has initialised MPI so that several threads may be inside it at once. */
bool rf_mpi_is_reentrant(void);

/* Whether a thread of ours may call MPI while the program's own threads go on. */
bool rf_mpi_allows_service_thread(void);

/* Waits, briefly, until the launcher has taken what we wrote. On an abort, Hydra drops the rest. */
void rf_mpi_await_output(void);

/* Collective over MPI_COMM_WORLD, for use outside an open cluster. Every rank gets the status and
 * the message of the lowest rank that failed, or RF_OK. */
rf_status rf_mpi_agree(rf_status status);

/* Likewise collective: gives every rank rank 0's bytes. */
rf_status rf_mpi_broadcast(void *data, size_t size);

#endif
