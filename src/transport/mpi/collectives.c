/* Exchanges among all ranks as they connect, each with a deadline. */
#include "transport/mpi/calls.h"

rf_status rf_mpi_share(MPI_Comm comm, void *all, size_t size, double timeout)
{
    MPI_Request request;
    RF_TRY(RF_MPI(
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all, (int)size, MPI_BYTE, comm, &request)));
    return rf_mpi_wait(&request, timeout, "start");
}

rf_status rf_mpi_trade(MPI_Comm comm, const void *told, void *heard, size_t size, double timeout)
{
    MPI_Request request;
    RF_TRY(RF_MPI(
        MPI_Ialltoall(told, (int)size, MPI_BYTE, heard, (int)size, MPI_BYTE, comm, &request)));
    return rf_mpi_wait(&request, timeout, "start");
}
