#include "transport/startup.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "transport/mpi_calls.h"

#define AGREE_TIMEOUT 60.0

static int starts;
static bool is_ours;

rf_status rf_mpi_check(int code, const char *call)
{
    if (code == MPI_SUCCESS)
        return RF_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    return rf_error(RF_ERR_NETWORK, "%.*s: %s", (int)strcspn(call, "("), call, text);
}

rf_status rf_mpi_wait(MPI_Request *request, double timeout, const char *what)
{
    for (double start = rf_now();;) {
        int done = 0;
        RF_TRY(RF_MPI(MPI_Test(request, &done, MPI_STATUS_IGNORE)));
        double waited = rf_now() - start;
        if (done)
            return RF_OK;
        if (waited > timeout)
            return rf_error(RF_ERR_NETWORK, "waited %g s for all ranks to %s", timeout, what);
        rf_sleep(fmin(waited / 8, 1e-3));
    }
}

static bool is_initialized(void)
{
    int initialized = 0;
    MPI_Initialized(&initialized);
    return initialized;
}

bool rf_mpi_launched(void)
{
    /* Open MPI, then the PMIx and PMI launchers: srun, MPICH's Hydra and others. */
    return is_initialized() || getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") ||
           getenv("PMI_RANK");
}

rf_status rf_mpi_start(int *rank, int *size)
{
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized)
        return rf_error(RF_ERR_STATE, "MPI has been finalised, and cannot start again; to open "
                                      "several clusters in turn, initialise it yourself");
    if (!is_initialized()) {
        /* Open MPI would yield the core while we hold our lock. We sleep by ourselves instead. */
        setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
        int provided;
        RF_TRY(RF_MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided)));
        is_ours = true;
    }
    starts++;
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    return RF_OK;
}

void rf_mpi_finish(void)
{
    if (--starts == 0 && is_ours)
        MPI_Finalize();
}

void rf_mpi_cancel(void)
{
    starts--;
}

static int thread_level(void)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    return level;
}

bool rf_mpi_is_reentrant(void)
{
    return thread_level() == MPI_THREAD_MULTIPLE;
}

bool rf_mpi_allows_service_thread(void)
{
    return is_ours ? thread_level() >= MPI_THREAD_SERIALIZED : rf_mpi_is_reentrant();
}

rf_status rf_mpi_agree(rf_status status)
{
    static rf_failure failure; /* static, because MPI keeps the buffers if a wait times out */
    static int first;
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    failure.status = RF_OK;
    rf_failure_keep(&failure, status);
    first = status == RF_OK ? size : rank;

    MPI_Request request;
    RF_TRY(RF_MPI(
        MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD, &request)));
    RF_TRY(rf_mpi_wait(&request, AGREE_TIMEOUT, "start"));
    if (first == size)
        return RF_OK;
    RF_TRY(RF_MPI(MPI_Ibcast(&failure, sizeof failure, MPI_BYTE, first, MPI_COMM_WORLD, &request)));
    RF_TRY(rf_mpi_wait(&request, AGREE_TIMEOUT, "start"));
    return rf_failure_raise(&failure);
}
