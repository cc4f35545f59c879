#include "transport/startup.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/threads.h"
#include "transport/doorbell.h"
#include "transport/mpi_calls.h"

#define GUARD_TICK 0.25 /* seconds */
#define NAMES(...) RF_ARRAY_OF(char *, __VA_ARGS__), RF_COUNT_OF(char *, __VA_ARGS__)
#define GAVE_UP "waited %g s for all ranks to %s"

static int starts;
static bool is_ours;
static double world_timeout = RF_DEFAULT_TIMEOUT;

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
        if (waited > timeout + RF_BLIND_GRACE)
            return rf_error(RF_ERR_NETWORK, GAVE_UP, timeout + RF_BLIND_GRACE, what);
        rf_sleep(fmin(waited / 8, 1e-3));
    }
}

/* ---- MPI_Init and MPI_Finalize, which wait for a frozen rank for ever and cannot be cancelled
 * ---- */

typedef struct {
    rf_doorbell done;
    const char *what;
    pthread_t thread;
} guard;

static void *stand_guard(void *context)
{
    guard *g = context;
    double limit = world_timeout + RF_BLIND_GRACE;
    int rank = rf_mpi_launch_rank();
    /* All guards give up together, so the lowest ranks go first, to be the only ones heard. Ticks
     * are counted, since time in which the whole job was suspended is nobody's fault. */
    for (int64_t ticks = -RF_MIN(rank, 4); (double)ticks * GUARD_TICK < limit; ticks++) {
        rf_doorbell_sleep(&g->done, RF_SERVICE, 0, GUARD_TICK);
        if (rf_doorbell_ticket(&g->done))
            return NULL;
    }
    rf_report("rank %d " GAVE_UP "; if they are only slow, raise the timeout", rank, limit,
              g->what);
    _Exit(EXIT_FAILURE);
}

static rf_status guard_begin(guard *g, const char *what)
{
    *g = (guard){ .what = what };
    return rf_thread_start(stand_guard, g, &g->thread);
}

static void guard_end(guard *g)
{
    rf_doorbell_wake(&g->done, RF_SERVICE);
    pthread_join(g->thread, NULL);
}

/* ---- Starting and finishing ---- */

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

static int first_number_in(const char *const *variables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *text = getenv(variables[i]);
        if (text)
            return (int)strtol(text, NULL, 10);
    }
    return 0;
}

int rf_mpi_launch_rank(void)
{
    return first_number_in(NAMES("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"));
}

int rf_mpi_launch_size(void)
{
    return first_number_in(NAMES("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"));
}

void rf_mpi_set_timeout(double seconds)
{
    if (!starts)
        world_timeout = seconds;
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
        guard g;
        RF_TRY(guard_begin(&g, "start"));
        int provided, code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
        guard_end(&g);
        RF_TRY(rf_mpi_check(code, "MPI_Init_thread"));
        is_ours = true;
    }
    starts++;
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
    return RF_OK;
}

void rf_mpi_finish(void)
{
    if (--starts > 0 || !is_ours)
        return;
    guard g;
    bool is_guarded = guard_begin(&g, "finish") == RF_OK;
    MPI_Finalize();
    if (is_guarded)
        guard_end(&g);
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

/* ---- Agreeing ---- */

rf_status rf_mpi_agree_over(MPI_Comm comm, rf_status status, double timeout)
{
    /* Not on the stack, because MPI keeps the buffers if a wait times out. */
    static _Thread_local rf_failure failure;
    static _Thread_local int first;
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    failure.status = RF_OK;
    rf_failure_keep(&failure, status);
    first = status == RF_OK ? size : rank;

    MPI_Request request;
    RF_TRY(RF_MPI(MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm, &request)));
    RF_TRY(rf_mpi_wait(&request, timeout, "start"));
    if (first == size)
        return RF_OK;
    RF_TRY(RF_MPI(MPI_Ibcast(&failure, sizeof failure, MPI_BYTE, first, comm, &request)));
    RF_TRY(rf_mpi_wait(&request, timeout, "start"));
    return rf_failure_raise(&failure);
}

rf_status rf_mpi_agree(rf_status status)
{
    return rf_mpi_agree_over(MPI_COMM_WORLD, status, world_timeout);
}

rf_status rf_mpi_broadcast(void *data, int bytes)
{
    MPI_Request request;
    RF_TRY(RF_MPI(MPI_Ibcast(data, bytes, MPI_BYTE, 0, MPI_COMM_WORLD, &request)));
    return rf_mpi_wait(&request, world_timeout, "start");
}
