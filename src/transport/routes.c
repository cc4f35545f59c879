#include "transport/routes.h"

#include <glob.h>
#include <string.h>

#include "base/memory.h"
#include "transport/mpi/tcp_channels.h"
#include "transport/names.h"
#include "transport/shm/channels.h"
#include "transport/shm/heap.h"
#include "transport/verbs/connect.h"

#define LIMIT_VARIABLE "RANKFLOW_MAX_MESSAGE"
#define PACING_VARIABLE "RANKFLOW_PACING"

const char *const rf_transport_names[] = { RF_TRANSPORT_NAMES NULL };

/* ---- One rank's wishes ---- */

/* What each rank tells the others. */
typedef struct {
    char transport[8];
    size_t max_message;
    bool has_library, has_device; /* of verbs; only looked for if the job might use it */
    bool names_hardware;
    bool paces; /* its mpi channels to other hosts */
} wish;

static rf_status check_name(const char *name)
{
    for (size_t i = 0; rf_transport_names[i]; i++)
        if (strcmp(name, rf_transport_names[i]) == 0 || strcmp(name, "auto") == 0)
            return RF_OK;
    return rf_error(RF_ERR_ARGUMENT,
                    "there is no transport \"%s\"; use one of " RF_TRANSPORT_CHOICES, name);
}

rf_status rf_transport_check(const char *name, const rf_rdma_options *rdma)
{
    RF_TRY(check_name(name ? name : "auto"));
    rf_shm_segment_name heap;
    if (name && strcmp(name, "shm") == 0)
        return rf_heap_open(&heap);
    rf_rdma_port port;
    return name && strcmp(name, "verbs") == 0 ? rf_rdma_find_port(rdma, &port) : RF_OK;
}

static rf_status read_max_message(size_t *out)
{
    const char *text = getenv(LIMIT_VARIABLE);
    char *end = NULL;
    long long bytes = text ? strtoll(text, &end, 10) : (long long)RF_MPI_MAX_MESSAGE;
    if ((end && *end) || bytes < 1 || bytes > (long long)RF_MPI_MAX_MESSAGE)
        return rf_error(RF_ERR_ARGUMENT, "%s must be a number of bytes from 1 to %zu, not \"%s\"",
                        LIMIT_VARIABLE, RF_MPI_MAX_MESSAGE, text);
    *out = (size_t)bytes;
    return RF_OK;
}

/* MPI does not say how it reaches a rank. Without an adapter for anything better, it is by TCP. */
static rf_status read_pacing(bool *out)
{
    const char *text = getenv(PACING_VARIABLE);
    if (text && strcmp(text, "on") != 0 && strcmp(text, "off") != 0)
        return rf_error(RF_ERR_ARGUMENT, "%s must be on or off, not \"%s\"", PACING_VARIABLE, text);
    glob_t adapters = { 0 };
    *out = text ? strcmp(text, "on") == 0
                : glob("/sys/class/{infiniband,cxi}/*", GLOB_BRACE, NULL, &adapters) != 0;
    globfree(&adapters);
    return RF_OK;
}

static bool spans_hosts(const rf_peers *peers)
{
    for (int rank = 1; rank < peers->size; rank++)
        if (!rf_peers_share_host(peers, 0, rank))
            return true;
    return false;
}

static rf_status make_wish(const rf_network_config *config, const rf_peers *peers, wish *out)
{
    const char *name = config->transport ? config->transport : "auto";
    const rf_rdma_options *rdma = &config->rdma;
    RF_TRY(check_name(name));
    RF_TRY(rf_rdma_check_options(rdma));
    RF_TRY(read_max_message(&out->max_message));
    RF_TRY(read_pacing(&out->paces));
    rf_status status = rf_transport_check(name, rdma);
    if (status != RF_OK)
        return rf_error_wrap(status, "%s on %s", name, rf_peers_describe(peers, peers->rank).text);
    snprintf(out->transport, sizeof out->transport, "%s", name);
    out->names_hardware = rdma->device || rdma->port || rdma->has_gid_index;
    if (strcmp(name, "auto") == 0 && spans_hosts(peers)) {
        rf_rdma_ports ports;
        out->has_library = rf_rdma_survey(&ports) == RF_OK;
        out->has_device = ports.count > 0;
    }
    return RF_OK;
}

/* Leaves in *joint what holds for the job. */
static rf_status join_wishes(const wish *all, int size, wish *joint)
{
    *joint = all[0];
    for (int rank = 1; rank < size; rank++) {
        if (strcmp(all[rank].transport, joint->transport) != 0)
            return rf_error(RF_ERR_ARGUMENT, "rank 0 asks for the transport %s, but rank %d for %s",
                            joint->transport, rank, all[rank].transport);
        joint->max_message = RF_MIN(joint->max_message, all[rank].max_message);
        joint->has_library &= all[rank].has_library;
        joint->paces &= all[rank].paces;
        joint->has_device |= all[rank].has_device;
        joint->names_hardware |= all[rank].names_hardware;
    }
    return RF_OK;
}

static rf_status share_wishes(MPI_Comm comm, const rf_peers *peers, double timeout, wish *own)
{
    wish *all = rf_alloc((size_t)peers->size, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    all[peers->rank] = *own;
    RF_TRY(rf_mpi_share(comm, all, sizeof *all, timeout));
    rf_status status = join_wishes(all, peers->size, own);
    free(all);
    return status;
}

/* ---- The job's routes ---- */

static rf_status add_verbs(rf_routes *routes, const rf_verbs_request *request, bool within_hosts)
{
    const rf_peers *peers = request->ranks;
    bool *reaches = rf_alloc((size_t)peers->size, sizeof *reaches);
    if (!reaches)
        return RF_ERR_MEMORY;
    for (int rank = 0; rank < peers->size; rank++)
        reaches[rank] =
            within_hosts ? rank != peers->rank : !rf_peers_share_host(peers, rank, peers->rank);
    rf_transport *verbs = NULL;
    rf_status status = rf_verbs_connect(request, reaches, &verbs);
    if (verbs)
        routes->open[routes->n_open++] = verbs;
    for (int rank = 0; verbs && rank < peers->size; rank++)
        if (reaches[rank])
            routes->to[rank] = verbs;
    free(reaches);
    return status;
}

/* Either all ranks get it, or all fail alike. A rank that is alone on its host has no need of it.
 */
static rf_status connect_shm(rf_routes *routes, MPI_Comm comm, const rf_peers *peers,
                             size_t max_message, double timeout)
{
    int neighbours = -1;
    for (int rank = 0; rank < peers->size; rank++)
        neighbours += rf_peers_share_host(peers, rank, peers->rank);
    rf_shm_segment_name *heaps = rf_alloc((size_t)peers->size, sizeof *heaps);
    if (!heaps)
        return RF_ERR_MEMORY;
    rf_failure own = { 0 };
    if (neighbours)
        rf_failure_keep(&own, rf_heap_open(&heaps[peers->rank]));
    RF_TRY(rf_mpi_share(comm, heaps, sizeof *heaps, timeout));

    bool all_have_heaps = neighbours; /* or the rank that has none says why */
    for (int rank = 0; rank < peers->size; rank++)
        all_have_heaps &= heaps[rank].pid || !rf_peers_share_host(peers, rank, peers->rank);
    rf_transport *shm = NULL;
    if (all_have_heaps)
        rf_failure_keep(&own, rf_shm_transport_open(peers, heaps, routes->mpi, max_message, &shm));
    free(heaps);
    rf_status status = rf_failure_raise(&own);
    if (status != RF_OK)
        status = rf_error_wrap(status, "shm on %s", rf_peers_describe(peers, peers->rank).text);
    status = rf_mpi_agree_over(comm, status, timeout);
    if (shm && status != RF_OK)
        shm->ops->close(shm);
    else
        routes->shm = shm;
    return status;
}

static rf_status add_shm(rf_routes *routes, MPI_Comm comm, const rf_peers *peers, const wish *w,
                         double timeout)
{
    bool is_named = strcmp(w->transport, "shm") == 0;
    for (int rank = 1; is_named && rank < peers->size; rank++)
        if (!rf_peers_share_host(peers, 0, rank))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "shm cannot reach from %s to %s; auto uses it within each host",
                            peers->all[0].host, peers->all[rank].host);
    rf_status status = connect_shm(routes, comm, peers, w->max_message, timeout);
    if (status == RF_ERR_UNSUPPORTED && !is_named) {
        if (peers->rank == 0)
            rf_report("using mpi within hosts, since there is no %s", rf_error_message());
        return RF_OK;
    }
    if (routes->shm)
        routes->open[routes->n_open++] = routes->shm;
    for (int rank = 0; routes->shm && rank < peers->size; rank++)
        if (rf_peers_share_host(peers, rank, peers->rank))
            routes->to[rank] = routes->shm;
    return status;
}

/* For the ranks on other hosts that nothing but MPI reaches. */
static rf_status add_pacing(rf_routes *routes, MPI_Comm comm, const rf_peers *peers,
                            size_t max_message)
{
    routes->mpi->max_tag = (routes->mpi->max_tag - 1) / 2;
    rf_transport *paced = NULL;
    for (int rank = 0; rank < peers->size; rank++) {
        if (routes->to[rank] != routes->mpi || rf_peers_share_host(peers, rank, peers->rank))
            continue;
        if (!paced) {
            RF_TRY(rf_paced_transport_open(&comm, max_message, &paced));
            routes->open[routes->n_open++] = paced;
        }
        routes->to[rank] = paced;
    }
    return RF_OK;
}

/* Bit i stands for rf_transport_names[i]. */
static unsigned transports_used(const rf_routes *routes, const rf_peers *peers)
{
    unsigned used = 0;
    for (int rank = 0; rank < peers->size; rank++)
        for (size_t i = 0; rank != peers->rank && rf_transport_names[i]; i++)
            used |= (unsigned)(strcmp(routes->to[rank]->ops->name, rf_transport_names[i]) == 0)
                    << i;
    return used;
}

static rf_status name_routes(rf_routes *routes, MPI_Comm comm, const rf_peers *peers,
                             double timeout)
{
    unsigned *all = rf_alloc((size_t)peers->size, sizeof *all), used = 0;
    if (!all)
        return RF_ERR_MEMORY;
    all[peers->rank] = transports_used(routes, peers);
    RF_TRY(rf_mpi_share(comm, all, sizeof *all, timeout));
    for (int rank = 0; rank < peers->size; rank++)
        used |= all[rank];
    free(all);
    for (size_t i = 0, length = 0; rf_transport_names[i]; i++)
        if (used >> i & 1)
            length += (size_t)snprintf(routes->name + length, sizeof routes->name - length, "%s%s",
                                       length ? "+" : "", rf_transport_names[i]);
    return RF_OK;
}

static bool all_can_wake(const rf_routes *routes, const rf_peers *peers)
{
    for (int rank = 0; rank < peers->size; rank++)
        if (!routes->to[rank]->ops->ring && !(peers->bells_are_shared && peers->bells[rank]))
            return false;
    return true;
}

rf_status rf_routes_open(rf_routes *routes, const rf_network_config *config, const rf_peers *peers,
                         const void *comm_pointer)
{
    wish w = { 0 };
    rf_status status = make_wish(config, peers, &w);
    if (!comm_pointer) {
        *routes = (rf_routes){ .name = "none", .all_can_wake = true };
        return status;
    }
    MPI_Comm comm = *(const MPI_Comm *)comm_pointer;
    RF_TRY(rf_mpi_agree_over(comm, status, config->timeout));
    RF_TRY(share_wishes(comm, peers, config->timeout, &w));

    routes->to = rf_alloc((size_t)peers->size, sizeof(rf_transport *));
    if (!routes->to)
        return RF_ERR_MEMORY;
    RF_TRY(rf_mpi_transport_open(&comm, w.max_message, &routes->mpi));
    routes->open[routes->n_open++] = routes->mpi;
    for (int rank = 0; rank < peers->size; rank++)
        routes->to[rank] = routes->mpi;

    if (strcmp(w.transport, "shm") == 0 || strcmp(w.transport, "auto") == 0)
        RF_TRY(add_shm(routes, comm, peers, &w, config->timeout));

    /* Whoever names hardware means it to be used, so under `auto` a wrong name is an error too. */
    bool is_named = strcmp(w.transport, "verbs") == 0;
    bool is_auto = strcmp(w.transport, "auto") == 0 && spans_hosts(peers);
    rf_verbs_request request = { peers,           comm,          &config->rdma,
                                 config->timeout, w.max_message, is_named || w.names_hardware };
    if (is_named || (is_auto && (w.names_hardware || (w.has_library && w.has_device))))
        RF_TRY(add_verbs(routes, &request, is_named));
    routes->lacks_rdma = w.paces;
    routes->is_paced = w.paces && spans_hosts(peers);
    if (routes->is_paced)
        RF_TRY(add_pacing(routes, comm, peers, w.max_message));
    routes->all_can_wake = all_can_wake(routes, peers);
    return name_routes(routes, comm, peers, config->timeout);
}

void rf_routes_release(rf_routes *routes)
{
    for (size_t i = 0; i < routes->n_open; i++)
        routes->open[i]->ops->close(routes->open[i]);
    free(routes->to);
}
