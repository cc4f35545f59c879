#include "transport/peers.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "transport/mpi_calls.h"
#include "transport/startup.h"

bool rf_peers_share_host(const rf_peers *peers, int a, int b)
{
    return strcmp(peers->all[a].host, peers->all[b].host) == 0;
}

static void describe_self(rf_peer *self, rf_roles roles, bool has_threads)
{
    gethostname(self->host, sizeof self->host - 1);
    self->pid = (int)getpid();
    self->roles = roles;
    self->has_threads = has_threads;
    self->nonce = (uint64_t)(rf_now() * 1e9);
    if (sched_getaffinity(0, sizeof self->cores, &self->cores) != 0)
        CPU_SET(0, &self->cores);
}

/* The file exists only until every rank has had its chance to map it. */
static rf_status share_bells(rf_peers *peers, MPI_Comm comm, double timeout)
{
    int first = 0;
    while (!rf_peers_share_host(peers, first, peers->rank))
        first++;
    for (int rank = 0; rank < peers->size; rank++)
        peers->n_mapped += rf_peers_share_host(peers, rank, peers->rank);
    char name[64];
    snprintf(name, sizeof name, "/rankflow-%d-%" PRIx64, peers->all[first].pid,
             peers->all[first].nonce);
    peers->mapped = rf_doorbells_map(name, peers->n_mapped);

    static int all_mapped; /* static, because MPI keeps the buffer if the wait times out */
    all_mapped = peers->mapped != NULL;
    MPI_Request request;
    rf_status status =
        RF_MPI(MPI_Iallreduce(MPI_IN_PLACE, &all_mapped, 1, MPI_INT, MPI_MIN, comm, &request));
    if (status == RF_OK)
        status = rf_mpi_wait(&request, timeout, "start");
    rf_doorbells_unlink(name);

    rf_doorbell *next = peers->mapped;
    for (int rank = 0; next && rank < peers->size; rank++)
        if (rf_peers_share_host(peers, rank, peers->rank))
            peers->bells[rank] = next++;
    peers->bells_are_shared = all_mapped;
    return status;
}

static rf_status exchange(rf_peers *peers, MPI_Comm comm, double timeout)
{
    RF_TRY(rf_mpi_share(comm, peers->all, sizeof *peers->all, timeout));
    for (int rank = 1; rank < peers->size; rank++) {
        rf_roles first = peers->all[0].roles, other = peers->all[rank].roles;
        if (first.workers != other.workers)
            return rf_error(
                RF_ERR_ARGUMENT,
                "rank 0 expects %d workers and %d servers, but rank %d expects %d and %d",
                first.workers, first.servers, rank, other.workers, other.servers);
    }
    return share_bells(peers, comm, timeout);
}

rf_status rf_peers_meet(rf_peers *peers, const void *comm, rf_roles roles, double timeout)
{
    *peers = (rf_peers){ .size = rf_roles_ranks(roles) };
    peers->all = rf_alloc((size_t)peers->size, sizeof *peers->all);
    peers->bells = rf_alloc((size_t)peers->size, sizeof(rf_doorbell *));
    if (!peers->all || !peers->bells)
        return RF_ERR_MEMORY;
    if (comm)
        MPI_Comm_rank(*(const MPI_Comm *)comm, &peers->rank);
    describe_self(&peers->all[peers->rank], roles, !comm || rf_mpi_allows_service_thread());
    peers->bells[peers->rank] = &peers->own_bell;
    return comm ? exchange(peers, *(const MPI_Comm *)comm, timeout) : RF_OK;
}

void rf_peers_release(rf_peers *peers)
{
    rf_doorbells_unmap(peers->mapped, peers->n_mapped);
    free(peers->bells);
    free(peers->all);
}

double rf_peers_core_share(const rf_peers *peers, int rank)
{
    const cpu_set_t *cores = &peers->all[rank].cores;
    int sharing = 0;
    for (int other = 0; other < peers->size; other++) {
        cpu_set_t both;
        CPU_AND(&both, cores, &peers->all[other].cores);
        sharing += rf_peers_share_host(peers, rank, other) && CPU_COUNT(&both);
    }
    return (double)CPU_COUNT(cores) / sharing;
}

rf_short_text rf_peer_describe(const rf_peer *peer, int rank)
{
    int workers = peer->roles.workers;
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "rank %d (%s %d, on %s)", rank,
             rank < workers ? "worker" : "ps", rank < workers ? rank : rank - workers, peer->host);
    return out;
}

rf_short_text rf_peers_describe(const rf_peers *peers, int rank)
{
    return rf_peer_describe(&peers->all[rank], rank);
}
