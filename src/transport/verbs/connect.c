#include "transport/verbs/connect.h"

#ifdef RF_HAVE_VERBS

#include <string.h>

#include "base/clock.h"
#include "transport/verbs/channels.h"
#include "transport/verbs/port_groups.h"
#include "transport/verbs/port_spread.h"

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
    rf_pool pool;
    rf_port_groups groups;

    /* By rank. */
    bool *reaches;
    bool *partners, *passing; /* that this rank probes with; of those, the ones with no fault yet */
    note *told, *heard;
    probe *probes;

    bool may_spread, is_spread; /* to another port than the host's best */
    bool has_bad_link;
    bool must_gather; /* the job has to start again, on each host's best port */
    rf_failure problem, warning;
    bool mpi_holds_buffers;
} setup;

static rf_status share(setup *s, void *all, size_t size)
{
    rf_status status = rf_mpi_share(s->request->comm, all, size, s->request->timeout);
    s->mpi_holds_buffers = status != RF_OK;
    return status;
}

static rf_status agree(setup *s, const rf_failure *own)
{
    return rf_mpi_agree_over(s->request->comm, rf_failure_raise(own), s->request->timeout);
}

static bool note_link(setup *s, int peer, rf_status status)
{
    rf_failure_keep(&s->problem, rf_verbs_blame(s->t, peer, status));
    s->has_bad_link |= status != RF_OK;
    return status == RF_OK;
}

/* Afterwards both ends of a link have kept it, or both have dropped it. */
static rf_status compare_notes(setup *s)
{
    for (int peer = 0; peer < s->size; peer++)
        s->told[peer].goes_on = s->passing[peer];
    rf_status status = rf_mpi_trade(s->request->comm, s->partners, s->told, s->heard, sizeof(note),
                                    s->request->timeout);
    s->mpi_holds_buffers = status != RF_OK;
    RF_TRY(status);
    for (int peer = 0; peer < s->size; peer++) {
        s->passing[peer] &= s->heard[peer].goes_on;
        if (!s->passing[peer])
            rf_verbs_disconnect(s->t, peer);
    }
    return RF_OK;
}

static size_t count_reached(const setup *s)
{
    size_t count = 0;
    for (int peer = 0; peer < s->size; peer++)
        count += s->reaches[peer];
    return count;
}

/* ---- Ports and links ---- */

static rf_status choose_port(setup *s, rf_rdma_port *out)
{
    rf_rdma_ports all, equals;
    size_t index = 0;
    RF_TRY(rf_rdma_survey(&all));
    RF_TRY(rf_rdma_choose_equals(&all, s->request->options, &equals));
    if (s->may_spread)
        RF_TRY(rf_rdma_spread(&equals, s->request->ranks, &index));
    s->is_spread = index > 0;
    *out = equals.at[index];
    return RF_OK;
}

static rf_status name_rank(const setup *s, rf_status status)
{
    if (status == RF_OK)
        return RF_OK;
    return rf_error_wrap(status, "verbs on %s", rf_peers_describe(s->request->ranks, s->rank).text);
}

static rf_status open_device(setup *s)
{
    rf_rdma_port port;
    RF_TRY(choose_port(s, &port));
    RF_TRY(rf_verbs_device_open(&s->t->device, &port,
                                RF_QUEUES_PER_LINK * RF_MAX(count_reached(s), 1),
                                s->request->ranks->bells[s->rank]));
    s->t->memory.domain = s->t->device.domain;
    rf_status lock_limit = rf_verbs_check_lock_limit(&s->t->memory);
    if (s->request->required) /* a small model may fit all the same */
        rf_failure_keep(&s->warning, name_rank(s, lock_limit));
    else /* once a plan finds it too low, it is too late for mpi */
        RF_TRY(lock_limit);
    s->t->ports[s->rank] = port;
    return RF_OK;
}

static rf_status share_ports(setup *s)
{
    rf_verbs_transport *t = s->t;
    rf_failure_keep(&s->problem, name_rank(s, open_device(s)));
    RF_TRY(share(s, t->ports, sizeof *t->ports));
    for (int peer = 0; peer < s->size; peer++) {
        s->reaches[peer] &= t->ports[s->rank].number && t->ports[peer].number;
        t->device.n_ranks += rf_peers_share_host(t->ranks, peer, s->rank) &&
                             strcmp(t->ports[peer].device, t->device.port.device) == 0;
    }
    return rf_port_groups_find(t->ranks, t->ports, &s->groups);
}

/* This needs no message, since both ends come to the same answer. */
static void choose_routes(setup *s)
{
    rf_verbs_transport *t = s->t;
    for (int peer = 0; peer < s->size; peer++) {
        if (!s->reaches[peer])
            continue;
        rf_verbs_peer *p = &t->peers[peer];
        p->route = (rf_link_route){ .remote = &t->ports[peer],
                                    .service_level = s->request->options->service_level,
                                    .traffic_class = s->request->options->traffic_class,
                                    .patience = s->request->timeout / 2 };
        p->max_message = RF_MIN(t->device.port.max_message, t->ports[peer].max_message);
        s->reaches[peer] = note_link(
            s, peer, rf_rdma_choose_path(&t->device.port, &t->ports[peer], &p->route.path));
        s->passing[peer] = s->partners[peer] =
            s->reaches[peer] && rf_port_groups_probe(&s->groups, s->rank, peer);
    }
}

static rf_status create_link(setup *s, int peer)
{
    rf_verbs_peer *p = &s->t->peers[peer];
    RF_TRY(rf_link_create(&p->link, &s->t->device, &s->t->memory, peer, &p->route));
    s->told[peer].address = rf_link_address_of(&p->link);
    return RF_OK;
}

static rf_status connect_link(setup *s, int peer)
{
    rf_verbs_peer *p = &s->t->peers[peer];
    RF_TRY(rf_link_connect(&p->link, &s->t->device, &p->route, &s->heard[peer].address));
    rf_link_take_tokens(&p->link, &s->heard[peer].address);
    p->is_up = true;
    return RF_OK;
}

static rf_status run_stage(setup *s, rf_status (*stage)(setup *s, int peer))
{
    for (int peer = 0; peer < s->size; peer++)
        if (s->passing[peer])
            s->passing[peer] = note_link(s, peer, stage(s, peer));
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
    return s->passing[peer] && s->t->peers[peer].is_up &&
           (rf_channel_is_busy(p->sender) || rf_channel_is_busy(p->receiver));
}

static void keep_probe_problem(setup *s, rf_status status)
{
    s->has_bad_link |= status != RF_OK;
    if (status != RF_OK)
        rf_failure_keep(&s->problem, rf_error_wrap(status, "the start-up probe failed"));
}

static void run_probes(setup *s)
{
    for (int peer = 0; peer < s->size; peer++) {
        rf_status status = s->passing[peer] ? start_probe(s, peer) : RF_OK;
        keep_probe_problem(s, status);
        s->passing[peer] &= status == RF_OK;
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
    return RF_OK;
}

/* The links go too, so that only ranks that exchange tensors hold any. */
static void end_probes(setup *s)
{
    rf_transport *t = &s->t->base;
    for (int peer = 0; peer < s->size; peer++) {
        probe *p = &s->probes[peer];
        rf_verbs_disconnect(s->t, peer);
        if (p->sender)
            t->ops->channel_close(t, p->sender);
        if (p->receiver)
            t->ops->channel_close(t, p->receiver);
        free(p->sent);
        rf_verbs_peer *link = &s->t->peers[peer];
        link->max_message = RF_MIN(link->max_message, s->request->max_message);
    }
    bool active = false; /* a later link to the same rank must not find their completions */
    if (s->t->device.completions)
        keep_probe_problem(s, t->ops->progress(t, NULL, NULL, &active));
}

static rf_status probe_ports(setup *s)
{
    RF_TRY(run_stage(s, create_link));
    RF_TRY(run_stage(s, connect_link)); /* so nobody sends before the other end is ready */
    run_probes(s);
    RF_TRY(run_stage(s, judge_probe));
    end_probes(s);
    return RF_OK;
}

/* ---- After a fault somewhere in the job ---- */

/* A host's ports may be on separate networks, or rails, and nothing but a probe shows that. */
static rf_status consider_gathering(setup *s)
{
    struct {
        bool is_spread, has_bad_link;
    } *all = rf_pool_alloc(&s->pool, (size_t)s->size, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    all[s->rank].is_spread = s->is_spread;
    all[s->rank].has_bad_link = s->has_bad_link;
    RF_TRY(share(s, all, sizeof *all));
    bool is_spread = false, has_bad_link = false;
    for (int rank = 0; rank < s->size; rank++) {
        is_spread |= all[rank].is_spread;
        has_bad_link |= all[rank].has_bad_link;
    }
    s->must_gather = is_spread && has_bad_link;
    return RF_OK;
}

/* Each probe stands for all ranks of its two ports. Two ports that were not probed against each
 * other count as connected if each has reached some port. */
static rf_status apply_verdicts(setup *s)
{
    enum {
        NOT_PROBED,
        FAILED,
        PASSED
    };
    const struct rf_port_user *users = s->groups.ranks;
    size_t ports = (size_t)s->groups.count;
    char *verdicts = rf_pool_alloc(&s->pool, (size_t)s->size, ports); /* [rank, port] */
    char *from_ours = rf_pool_alloc(&s->pool, ports, 1);
    bool *works = rf_pool_alloc(&s->pool, ports, sizeof *works);
    if (!verdicts || !from_ours || !works)
        return RF_ERR_MEMORY;
    for (int peer = 0; peer < s->size; peer++)
        if (s->partners[peer])
            verdicts[(size_t)s->rank * ports + (size_t)users[peer].group] =
                s->passing[peer] ? PASSED : FAILED;
    RF_TRY(share(s, verdicts, ports));

    int ours = users[s->rank].group;
    for (int rank = 0; rank < s->size; rank++) {
        for (size_t port = 0; port < ports; port++) {
            char verdict = verdicts[(size_t)rank * ports + port];
            works[users[rank].group] |= verdict == PASSED;
            if (users[rank].group == ours && verdict != NOT_PROBED)
                from_ours[port] = verdict;
        }
    }
    for (int peer = 0; peer < s->size; peer++) {
        int theirs = users[peer].group;
        s->reaches[peer] &= from_ours[theirs] == NOT_PROBED ? works[ours] && works[theirs]
                                                            : from_ours[theirs] == PASSED;
    }
    return RF_OK;
}

static rf_status work_around(setup *s, rf_status fault)
{
    rf_failure first = { 0 };
    rf_failure_keep(&first, fault);
    RF_TRY(consider_gathering(s));
    if (s->request->required && !s->must_gather)
        return rf_failure_raise(&first);
    if (s->rank == 0)
        rf_report("%s: %s",
                  s->must_gather ? "using one port on each host, since not all reach each other"
                                 : "using mpi where verbs does not work",
                  first.message);
    return s->must_gather ? RF_OK : apply_verdicts(s);
}

/* ---- The whole ---- */

/* Each rank's choice, as for its first peer. */
static rf_status report_choices(setup *s)
{
    rf_short_text *lines = rf_pool_alloc(&s->pool, (size_t)s->size, sizeof *lines);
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
    return RF_OK;
}

static rf_status set_up(setup *s)
{
    RF_TRY(share_ports(s));
    if (s->request->required) {
        RF_TRY(agree(s, &s->problem));
        rf_status warning = agree(s, &s->warning);
        if (warning == RF_ERR_NETWORK)
            return warning;
        if (warning != RF_OK && s->rank == 0 && s->may_spread) /* once, not in both attempts */
            rf_report("only a small model will fit: %s", rf_error_message());
    }
    choose_routes(s);
    RF_TRY(probe_ports(s));
    rf_status status = agree(s, &s->problem);
    if (status != RF_OK)
        RF_TRY(work_around(s, status));
    return s->must_gather ? RF_OK : report_choices(s);
}

static bool allocate_tables(setup *s)
{
    size_t size = (size_t)s->size;
    s->reaches = rf_pool_alloc(&s->pool, size, sizeof *s->reaches);
    s->partners = rf_pool_alloc(&s->pool, size, sizeof *s->partners);
    s->passing = rf_pool_alloc(&s->pool, size, sizeof *s->passing);
    s->told = rf_pool_alloc(&s->pool, size, sizeof *s->told);
    s->heard = rf_pool_alloc(&s->pool, size, sizeof *s->heard);
    s->probes = rf_pool_alloc(&s->pool, size, sizeof *s->probes);
    return s->reaches && s->partners && s->passing && s->told && s->heard && s->probes;
}

/* Sets neither `reaches` nor *out if the ranks must gather. */
static rf_status attempt(setup *s, bool *reaches, rf_transport **out)
{
    const rf_peers *ranks = s->request->ranks;
    s->rank = ranks->rank;
    s->size = ranks->size;
    RF_TRY(rf_verbs_transport_create(ranks, s->request->mailbox, &s->t));
    size_t bytes = (size_t)s->size * sizeof *reaches;
    rf_status status = RF_ERR_MEMORY;
    if (allocate_tables(s)) {
        memcpy(s->reaches, reaches, bytes);
        status = set_up(s);
    }
    if (s->mpi_holds_buffers)
        return status;
    bool is_done = status == RF_OK && !s->must_gather;
    if (is_done)
        memcpy(reaches, s->reaches, bytes);
    if (is_done && count_reached(s))
        *out = &s->t->base;
    else
        s->t->base.ops->close(&s->t->base);
    rf_port_groups_release(&s->groups);
    rf_pool_release(&s->pool);
    return status;
}

rf_status rf_verbs_connect(const rf_verbs_request *request, bool *reaches, rf_transport **out)
{
    setup spread = { .request = request, .may_spread = true }, gathered = { .request = request };
    RF_TRY(attempt(&spread, reaches, out));
    return spread.must_gather ? attempt(&gathered, reaches, out) : RF_OK;
}

#else

rf_status rf_verbs_connect(const rf_verbs_request *request, bool *reaches, rf_transport **out)
{
    (void)reaches, (void)out;
    rf_rdma_port port;
    return rf_rdma_find_port(request->options, &port); /* which says what this build lacks */
}

#endif
