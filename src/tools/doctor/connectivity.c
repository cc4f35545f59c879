#include "tools/doctor/connectivity.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "transport/mpi/calls.h"

#define MAX_PEERS_NAMED 4

enum {
    NAME_TAG = 30000,
    PROBE_TAG,
    REPORT_TAG
};

/* ---- The matrix ---- */

static bool *link_of(const rf_dead_links *links, int a, int b)
{
    return &links->between[(size_t)a * (size_t)links->ranks + (size_t)b];
}

static rf_status mark_dead(rf_dead_links *links, int a, int b)
{
    if (!links->between)
        links->between = rf_alloc((size_t)links->ranks, (size_t)links->ranks);
    if (!links->between)
        return RF_ERR_MEMORY;
    *link_of(links, a, b) = *link_of(links, b, a) = true;
    return RF_OK;
}

bool rf_dead_links_take(rf_dead_links *links, const rf_machines *machines,
                        char text[RF_MESSAGE_SIZE], bool *involved)
{
    int worst = 0, most = 0;
    for (int rank = 0; links->between && rank < links->ranks; rank++) {
        int count = 0;
        for (int peer = 0; peer < links->ranks; peer++)
            count += *link_of(links, rank, peer);
        worst = count > most ? rank : worst;
        most = RF_MAX(most, count);
    }
    if (!most)
        return false;
    snprintf(text, RF_MESSAGE_SIZE, "%s cannot reach", rf_machines_name(machines, worst).text);
    for (int peer = 0, named = 0; peer < links->ranks; peer++) {
        bool is_dead = *link_of(links, worst, peer);
        if (involved)
            involved[peer] = is_dead || peer == worst;
        size_t length = strlen(text);
        if (is_dead && named++ < MAX_PEERS_NAMED)
            snprintf(text + length, RF_MESSAGE_SIZE - length, "%s %s", named > 1 ? "," : "",
                     rf_machines_name(machines, peer).text);
        *link_of(links, worst, peer) = *link_of(links, peer, worst) = false;
    }
    size_t length = strlen(text);
    if (most > MAX_PEERS_NAMED)
        snprintf(text + length, RF_MESSAGE_SIZE - length, " and %d more", most - MAX_PEERS_NAMED);
    return true;
}

void rf_dead_links_release(rf_dead_links *links)
{
    free(links->between);
}

/* ---- Over MPI ---- */

typedef struct {
    char name[sizeof((rf_machine *)NULL)->host];
} host;

/* It fills two jumbo frames, so a link that drops full packets counts as dead. */
typedef struct {
    host sender;
    char filling[20000 - sizeof(host)];
} probe;

typedef struct {
    int rank, size;
    host *names;           /* by rank, on rank 0; "" for silence */
    probe *probes;         /* by sender */
    host *reports;         /* [reporter, sender]: who heard whom; "" for silence. Others than rank 0
                              have only their own row. */
    MPI_Request *requests; /* receives by rank, and then sends by rank */
    bool *is_done;         /* likewise */
    bool mpi_holds_buffers;
} prober;

/* Waits for the requests that have been started. One that fails is never done. */
static void await_requests(prober *p, double deadline)
{
    memset(p->is_done, 0, 2 * (size_t)p->size);
    for (double start = rf_now();; rf_sleep(fmin((rf_now() - start) / 8, 1e-3))) {
        bool is_waiting = false;
        for (int i = 0; i < 2 * p->size; i++) {
            if (p->requests[i] == MPI_REQUEST_NULL)
                continue;
            int done = 0;
            if (MPI_Test(&p->requests[i], &done, MPI_STATUS_IGNORE) == MPI_SUCCESS)
                p->is_done[i] = done;
            else
                p->requests[i] = MPI_REQUEST_NULL;
            is_waiting |= p->requests[i] != MPI_REQUEST_NULL;
        }
        if (!is_waiting || rf_now() > deadline) {
            p->mpi_holds_buffers |= is_waiting;
            break;
        }
    }
    for (int i = 0; i < 2 * p->size; i++)
        p->requests[i] = MPI_REQUEST_NULL;
}

/* A start that fails shows as silence at the receiver. */
static void start(prober *p, bool sends, int peer, int tag, void *data, size_t bytes)
{
    MPI_Request *request = &p->requests[sends * p->size + peer];
    int code = sends ? MPI_Isend(data, (int)bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request)
                     : MPI_Irecv(data, (int)bytes, MPI_BYTE, peer, tag, MPI_COMM_WORLD, request);
    if (code != MPI_SUCCESS)
        *request = MPI_REQUEST_NULL;
}

/* These are small, so that a host whose port drops every probe is still known by its name. */
static void gather_names(prober *p, double deadline)
{
    host *own = &p->names[p->rank];
    gethostname(own->name, sizeof own->name - 1);
    if (p->rank > 0)
        start(p, true, 0, NAME_TAG, own, sizeof *own);
    for (int peer = 1; p->rank == 0 && peer < p->size; peer++)
        start(p, false, peer, NAME_TAG, &p->names[peer], sizeof *own);
    await_requests(p, deadline);
}

static void exchange_probes(prober *p, double deadline)
{
    probe *own = &p->probes[p->rank];
    own->sender = p->names[p->rank];
    for (int peer = 0; peer < p->size; peer++) {
        if (peer != p->rank) {
            start(p, false, peer, PROBE_TAG, &p->probes[peer], sizeof *own);
            start(p, true, peer, PROBE_TAG, own, sizeof *own);
        }
    }
    await_requests(p, deadline);
    for (int peer = 0; peer < p->size; peer++)
        if (peer == p->rank || p->is_done[peer])
            p->reports[peer] = p->probes[peer].sender;
}

static host *report_of(const prober *p, int reporter)
{
    return p->reports + (size_t)reporter * (size_t)p->size;
}

static void gather_reports(prober *p, double deadline)
{
    size_t bytes = (size_t)p->size * sizeof(host);
    if (p->rank > 0)
        start(p, true, 0, REPORT_TAG, p->reports, bytes);
    for (int peer = 1; p->rank == 0 && peer < p->size; peer++)
        if (p->reports[peer].name[0])
            start(p, false, peer, REPORT_TAG, report_of(p, peer), bytes);
    await_requests(p, deadline);
}

/* A rank whose report is missing still has a name in those of the others. */
static rf_status read_reports(const prober *p, rf_machines *hosts, rf_dead_links *out)
{
    *hosts = (rf_machines){ rf_alloc((size_t)p->size, sizeof *hosts->at), p->size };
    if (!hosts->at)
        return RF_ERR_MEMORY;
    for (int rank = 0; rank < p->size; rank++)
        snprintf(hosts->at[rank].host, sizeof hosts->at->host, "%s",
                 p->names[rank].name[0] ? p->names[rank].name : "an unknown host");
    for (int reporter = 0; reporter < p->size; reporter++) {
        if (reporter > 0 && !p->is_done[reporter]) {
            RF_TRY(mark_dead(out, 0, reporter));
            continue;
        }
        for (int sender = 0; sender < p->size; sender++) {
            const host *heard = &report_of(p, reporter)[sender];
            if (heard->name[0])
                memcpy(hosts->at[sender].host, heard->name, sizeof heard->name - 1);
            else
                RF_TRY(mark_dead(out, reporter, sender));
        }
    }
    rf_machines_group_by_host(hosts);
    return RF_OK;
}

rf_status rf_probe_mpi_links(double timeout, rf_machines *hosts, rf_dead_links *out)
{
    prober p = { 0 };
    MPI_Comm_rank(MPI_COMM_WORLD, &p.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &p.size);
    *hosts = (rf_machines){ 0 };
    *out = (rf_dead_links){ .ranks = p.size };
    size_t size = (size_t)p.size;
    rf_pool pool = { 0 };
    p.names = rf_pool_alloc(&pool, size, sizeof *p.names);
    p.probes = rf_pool_alloc(&pool, size, sizeof *p.probes);
    p.reports = rf_pool_alloc(&pool, p.rank == 0 ? size * size : size, sizeof *p.reports);
    p.requests = rf_pool_alloc(&pool, 2 * size, sizeof(MPI_Request));
    p.is_done = rf_pool_alloc(&pool, 2 * size, sizeof *p.is_done);
    rf_status status = RF_ERR_MEMORY;
    if (p.names && p.probes && p.reports && p.requests && p.is_done) {
        for (size_t i = 0; i < 2 * size; i++)
            p.requests[i] = MPI_REQUEST_NULL;
        /* Rank 0 has its verdict before the others' next collective times out. */
        double began = rf_now();
        gather_names(&p, began + timeout / 8);
        exchange_probes(&p, began + timeout / 2);
        gather_reports(&p, began + timeout);
        status = p.rank == 0 ? read_reports(&p, hosts, out) : RF_OK;
    }
    if (!p.mpi_holds_buffers)
        rf_pool_release(&pool);
    return status;
}

/* ---- Over the job's transports ---- */

static bool has_port(const rf_machine *m, const rf_rdma_options *options)
{
    rf_rdma_port port;
    return rf_rdma_choose_port(&m->ports, options, &port) == RF_OK;
}

rf_status rf_probe_job_links(const rf_network_config *config, const rf_machines *machines,
                             rf_dead_links *out, rf_failure *refusal)
{
    *out = (rf_dead_links){ .ranks = machines->count };
    if (machines->count == 1)
        return RF_OK;
    rf_network *network = NULL;
    rf_failure_keep(refusal, rf_network_open(config, &network));
    if (!network)
        return RF_OK;
    size_t size = (size_t)machines->count;
    bool *falls_back = rf_alloc(size, size); /* [rank, peer] */
    if (!falls_back)
        return RF_ERR_MEMORY;
    int rank = rf_network_peers(network)->rank;
    for (int peer = 0; peer < machines->count; peer++)
        falls_back[(size_t)rank * size + (size_t)peer] =
            rf_network_falls_back(network, peer) && has_port(&machines->at[rank], &config->rdma) &&
            has_port(&machines->at[peer], &config->rdma);
    rf_status status = rf_network_close(network);
    if (status == RF_OK) /* after a failure, MPI keeps the buffer */
        RF_TRY(rf_mpi_share(MPI_COMM_WORLD, falls_back, size, config->timeout));
    for (size_t i = 0; status == RF_OK && rank == 0 && i < size * size; i++)
        if (falls_back[i])
            status = mark_dead(out, (int)(i / size), (int)(i % size));
    free(falls_back);
    return status;
}
