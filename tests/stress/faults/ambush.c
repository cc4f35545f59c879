/* Preloaded into a job, it signals one rank on its way into an MPI call, where no test could hit it
 * from outside. AMBUSH is "CALL RANK SIGNAL". It strikes once, if it can remove the file "armed".
 */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void strike(const char *call)
{
    const char *plan = getenv("AMBUSH"), *rank = getenv("OMPI_COMM_WORLD_RANK");
    rank = rank ? rank : getenv("PMI_RANK");
    if (!plan || !rank || strncmp(plan, call, strlen(call)) != 0)
        return;
    char *rest = NULL;
    if (strtol(plan + strlen(call), &rest, 10) == strtol(rank, NULL, 10) && unlink("armed") == 0)
        raise((int)strtol(rest, NULL, 10));
}

/* With AMBUSH=constructor, any process gets SIGTERM while its libraries are initialised. */
__attribute__((constructor)) static void strike_early(void)
{
    const char *plan = getenv("AMBUSH");
    if (plan && strcmp(plan, "constructor") == 0)
        raise(SIGTERM);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    strike("MPI_Init_thread");
    return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    strike("MPI_Comm_idup");
    return PMPI_Comm_idup(comm, newcomm, request);
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request)
{
    strike("MPI_Ibarrier");
    return PMPI_Ibarrier(comm, request);
}

int MPI_Finalize(void)
{
    strike("MPI_Finalize");
    return PMPI_Finalize();
}
