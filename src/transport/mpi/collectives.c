/* Exchanges among all ranks as they connect, each with a deadline. */
#include <limits.h>
#include <string.h>

#include "transport/mpi/calls.h"

/* Open MPI's MPI_Iallgather sends from every rank to every other, which opens a connection for each
 * pair. Its reductions go along a tree. So all ranks zero the others' items, and merge the bits. */
rf_status rf_mpi_start_sharing(MPI_Comm comm, void *all, size_t size, MPI_Request *request)
{
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    size_t before = (size_t)rank * size, total = (size_t)ranks * size;
    if (total > INT_MAX)
        return rf_error(RF_ERR_UNSUPPORTED, "%d ranks are too many to share %zu bytes each", ranks,
                        size);
    memset(all, 0, before);
    memset((char *)all + before + size, 0, total - before - size);
    return RF_MPI(MPI_Iallreduce(MPI_IN_PLACE, all, (int)total, MPI_BYTE, MPI_BOR, comm, request));
}

rf_status rf_mpi_share(MPI_Comm comm, void *all, size_t size, double timeout)
{
    MPI_Request request;
    RF_TRY(rf_mpi_start_sharing(comm, all, size, &request));
    return rf_mpi_wait(&request, timeout, "start");
}

rf_status rf_mpi_trade(MPI_Comm comm, const void *told, void *heard, size_t size, double timeout)
{
    MPI_Request request;
    RF_TRY(RF_MPI(
        MPI_Ialltoall(told, (int)size, MPI_BYTE, heard, (int)size, MPI_BYTE, comm, &request)));
    return rf_mpi_wait(&request, timeout, "start");
}
