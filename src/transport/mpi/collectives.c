/* Exchanges among ranks as they connect, each with a deadline. */
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "transport/mpi/calls.h"
#include "transport/mpi/mailbox.h"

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

rf_status rf_mpi_trade(MPI_Comm comm, const bool *with, const void *told, void *heard, size_t size,
                       double timeout)
{
    int ranks;
    MPI_Comm_size(comm, &ranks);
    MPI_Request *requests = rf_alloc(2 * (size_t)ranks, sizeof(MPI_Request));
    rf_status status = requests ? RF_OK : RF_ERR_MEMORY;
    size_t count = 0;
    for (int rank = 0; status == RF_OK && rank < ranks; rank++) {
        if (!with[rank])
            continue;
        size_t offset = (size_t)rank * size;
        status = RF_MPI(MPI_Irecv((char *)heard + offset, (int)size, MPI_BYTE, rank, RF_MAIL_TAG,
                                  comm, &requests[count++]));
        if (status == RF_OK)
            status = RF_MPI(MPI_Isend((const char *)told + offset, (int)size, MPI_BYTE, rank,
                                      RF_MAIL_TAG, comm, &requests[count++]));
    }
    for (size_t i = 0; status == RF_OK && i < count; i++)
        status = rf_mpi_wait(&requests[i], timeout, "start");
    free(requests);
    return status;
}
