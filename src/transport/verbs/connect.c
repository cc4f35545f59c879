#include "transport/verbs/connect.h"

#ifdef RF_HAVE_VERBS

#include <string.h>

#include "base/clock.h"
#include "transport/verbs/channels.h"

#define PROBE_TAG 0 /* free here, as mail goes over MPI */
#define LINES_SHOWN 8

/* What a rank tells one peer, after each stage. */
typedef struct {
    bool goes_on;
    rf_link_address address;
} note;

typedef struct {
    rf_channel *sender, *receiver;
    size_t bytes;
    unsigned char *sent, *received; /* one allocation */
} probe;

/* A rank that meets a problem keeps it and drops the link, but takes part in every exchange. */
typedef struct {
    const rf_verbs_request *request;
    rf_verbs_transport *t;
    int rank, size;
    bool *reaches;
    note *told, *heard; /* by rank */
    probe *probes;
    rf_failure problem;
    bool mpi_holds_buffers;
} setup;

static rf_status share(setup *s, void *all, size_t size)
{
    rf_status status = rf_mpi_share(s->request->comm, all, size, s->request->timeout);
    s->mpi_holds_buffers = status != RF_OK;
    return status;
}

static void drop_unless_ok(setup *s, int peer, rf_status status)
{
    rf_failure_keep(&s->problem, rf_verbs_blame(s->t, peer, status));
    s->reaches[peer] &= status == RF_OK;
}

/* Afterwards both ends of a link have kept it, or both have dropped it. */
static rf_status compare_notes(setup *s)
{
    for (int peer = 0; peer < s->size; peer++)
        s->told[peer].goes_on = s->reaches[peer];
    rf_status status =
        rf_mpi_trade(s->request->comm, s->told, s->heard, sizeof(note), s->request->timeout);
    s->mpi_holds_buffers = status != RF_OK;
    RF_TRY(status);
    for (int peer = 0; peer < s->size; peer++) {
        s->reaches[peer] &= s->heard[peer].goes_on;
        if (!s->reaches[peer])
            rf_verbs_disconnect(s->t, peer);
    }
    return RF_OK;
}

static size_t count_links(const setup *s)
{
    size_t count = 0;
    for (int peer = 0; peer < s->size; peer++)
        count += s->reaches[peer];
    return count;
}

/* ---- Ports and links ---- */

static rf_status open_device(setup *s)
{
    rf_rdma_port port;
    RF_TRY(rf_rdma_find_port(s->request->options, &port));
    RF_TRY(rf_verbs_device_open(&s->t->device, &port,
                                RF_QUEUES_PER_LINK * RF_MAX(count_links(s), 1),
                                s->request->ranks->bells[s->rank]));
    s->t->memory.domain = s->t->device.domain;
    if (!s->request->required) /* once a plan finds it too low, it is too late for mpi */
        RF_TRY(rf_verbs_check_lock_limit(&s->t->memory));
    s->t->ports[s->rank] = port;
    return RF_OK;
}

static rf_status share_ports(setup *s)
{
    rf_status status = open_device(s);
    if (status != RF_OK)
        rf_failure_keep(&s->problem,
                        rf_error_wrap(status, "verbs on %s",
                                      rf_peers_describe(s->request->ranks, s->rank).text));
    RF_TRY(share(s, s->t->ports, sizeof *s->t->ports));
    for (int peer = 0; peer < s->size; peer++)
        s->reaches[peer] &= s->t->ports[s->rank].number && s->t->ports[peer].number;
    return RF_OK;
}

static rf_status create_link(setup *s, int peer)
{
    rf_verbs_transport *t = s->t;
    rf_verbs_peer *p = &t->peers[peer];
    p->route = (rf_link_route){ .remote = &t->ports[peer],
                                .service_level = s->request->options->service_level,
                                .traffic_class = s->request->options->traffic_class,
                                .patience = s->request->timeout / 2 };
    p->max_message = RF_MIN(t->device.port.max_message, t->ports[peer].max_message);
    RF_TRY(rf_rdma_choose_path(&t->device.port, &t->ports[peer], &p->route.path));
    return rf_link_create(&p->link, &t->device, &t->memory, peer, &s->told[peer].address);
}

static rf_status connect_link(setup *s, int peer)
{
    rf_verbs_peer *p = &s->t->peers[peer];
    RF_TRY(rf_link_connect(&p->link, &s->t->device, &p->route, &s->heard[peer].address));
    p->is_up = true;
    return RF_OK;
}

static rf_status run_stage(setup *s, rf_status (*stage)(setup *s, int peer))
{
    for (int peer = 0; peer < s->size; peer++)
        if (s->reaches[peer])
            drop_unless_ok(s, peer, stage(s, peer));
    return compare_notes(s);
}

/* ---- The probe. It fills packets, so a switch with a smaller MTU shows now and not later. ---- */

static unsigned char probe_byte(int from, size_t index)
{
    return (unsigned char)(index + index / 255 + (size_t)from + 1);
}

static rf_status start_probe(setup *s, int peer)
{
    rf_transport *t = &s->t->base;
    probe *p = &s->probes[peer];
    p->bytes = 2 * (size_t)s->t->peers[peer].route.path.mtu + 1;
    p->sent = rf_alloc(2, p->bytes);
    if (!p->sent)
        return RF_ERR_MEMORY;
    p->received = p->sent + p->bytes;
    for (size_t i = 0; i < p->bytes; i++)
        p->sent[i] = probe_byte(s->rank, i);
    rf_channel_spec in = { peer, PROBE_TAG, false, p->received, .capacity = p->bytes };
    rf_channel_spec out = { peer, PROBE_TAG, true, p->sent, .capacity = p->bytes };
    RF_TRY(t->ops->channel_open(t, &in, &p->receiver));
    RF_TRY(t->ops->channel_open(t, &out, &p->sender));
    RF_TRY(t->ops->start(t, p->receiver, p->bytes));
    return t->ops->start(t, p->sender, p->bytes);
}

static bool is_probing(const setup *s, int peer)
{
    const probe *p = &s->probes[peer];
    return s->reaches[peer] && s->t->peers[peer].is_up &&
           (rf_channel_is_busy(p->sender) || rf_channel_is_busy(p->receiver));
}

static void keep_probe_problem(setup *s, rf_status status)
{
    if (status != RF_OK)
        rf_failure_keep(&s->problem, rf_error_wrap(status, "the start-up probe failed"));
}

static void run_probes(setup *s)
{
    for (int peer = 0; peer < s->size; peer++) {
        rf_status status = s->reaches[peer] ? start_probe(s, peer) : RF_OK;
        keep_probe_problem(s, status);
        s->reaches[peer] &= status == RF_OK;
    }
    /* Longer than a link's retries, and shorter than the other ranks will wait for us. */
    double began = rf_now(), deadline = began + 0.75 * s->request->timeout;
    for (int peer = 0; peer < s->size; peer++)
        while (is_probing(s, peer) && rf_now() < deadline) {
            bool active = false;
            keep_probe_problem(s, s->t->base.ops->progress(&s->t->base, NULL, NULL, &active));
            if (!active)
                rf_sleep(fmin((rf_now() - began) / 8, 1e-3));
        }
}

static rf_status judge_probe(setup *s, int peer)
{
    const probe *p = &s->probes[peer];
    if (!s->t->peers[peer].is_up || is_probing(s, peer))
        return rf_error(RF_ERR_NETWORK, "the start-up probe of %zu bytes did not get through",
                        p->bytes);
    for (size_t i = 0; i < p->bytes; i++)
        if (p->receiver->bytes != p->bytes || p->received[i] != probe_byte(peer, i))
            return rf_error(RF_ERR_NETWORK, "the start-up probe arrived damaged");
    rf_verbs_peer *link = &s->t->peers[peer];
    link->max_message = RF_MIN(link->max_message, s->request->max_message);
    return RF_OK;
}

static void end_probes(setup *s)
{
    rf_transport *t = &s->t->base;
    for (probe *p = s->probes; p < s->probes + s->size; p++) {
        if (p->sender)
            t->ops->channel_close(t, p->sender);
        if (p->receiver)
            t->ops->channel_close(t, p->receiver);
        free(p->sent);
    }
}

/* ---- The whole ---- */

/* Each rank's choice, as for its first peer. */
static rf_status report_choices(setup *s)
{
    rf_short_text *lines = rf_alloc((size_t)s->size, sizeof *lines);
    if (!lines)
        return RF_ERR_MEMORY;
    for (int peer = 0; peer < s->size && !lines[s->rank].text[0]; peer++)
        if (s->reaches[peer])
            lines[s->rank] = s->t->base.ops->describe(&s->t->base, peer);
    RF_TRY(share(s, lines, sizeof *lines));
    int shown = 0;
    for (int first = 0, last = 0; s->rank == 0 && first < s->size; first = ++last) {
        while (last + 1 < s->size && strcmp(lines[last + 1].text, lines[first].text) == 0)
            last++;
        if (!lines[first].text[0])
            continue;
        if (shown++ == LINES_SHOWN) {
            rf_report("for the ranks from %d on, see `rankflow doctor`", first);
            break;
        }
        if (first == last)
            rf_report("rank %d uses %s", first, lines[first].text);
        else
            rf_report("ranks %d to %d use %s", first, last, lines[first].text);
    }
    free(lines);
    return RF_OK;
}

static rf_status agree(setup *s)
{
    return rf_mpi_agree_over(s->request->comm, rf_failure_raise(&s->problem), s->request->timeout);
}

static rf_status set_up(setup *s)
{
    RF_TRY(share_ports(s));
    if (s->request->required)
        RF_TRY(agree(s));
    RF_TRY(run_stage(s, create_link));
    RF_TRY(run_stage(s, connect_link)); /* so nobody sends before the other end is ready */
    run_probes(s);
    RF_TRY(run_stage(s, judge_probe));
    rf_status status = agree(s);
    if (status != RF_OK && s->request->required)
        return status;
    if (status != RF_OK && s->rank == 0)
        rf_report("using mpi where verbs does not work: %s", rf_error_message());
    return report_choices(s);
}

rf_status rf_verbs_connect(const rf_verbs_request *request, bool *reaches, rf_transport **out)
{
    setup s = { .request = request, .rank = request->ranks->rank, .size = request->ranks->size };
    s.reaches = reaches;
    RF_TRY(rf_verbs_transport_create(request->ranks, &s.t));
    s.told = rf_alloc(2 * (size_t)s.size, sizeof *s.told);
    s.probes = rf_alloc((size_t)s.size, sizeof *s.probes);
    rf_status status = RF_ERR_MEMORY;
    if (s.told && s.probes) {
        s.heard = s.told + s.size;
        status = set_up(&s);
        if (s.mpi_holds_buffers)
            return status; // NOLINT(clang-analyzer-unix.Malloc)
        end_probes(&s);
    }
    free(s.probes);
    free(s.told);
    if (status == RF_OK && count_links(&s))
        *out = &s.t->base;
    else
        s.t->base.ops->close(&s.t->base);
    return status;
}

#else

rf_status rf_verbs_connect(const rf_verbs_request *request, bool *reaches, rf_transport **out)
{
    (void)reaches, (void)out;
    rf_rdma_port port;
    return rf_rdma_find_port(request->options, &port); /* which says what this build lacks */
}

#endif
