/* Channels as RDMA writes, straight from the sender's buffer into the receiver's.
 *
 * Starting a receive sends a credit, which says where the buffer is and that it is free. A send
 * that has its credit is written in chunks, each with an immediate that names the receiving channel
 * and marks the last. Plans start their receives early, so the credit is usually there first. */
#ifdef RF_HAVE_VERBS
#include "transport/verbs/channels.h"

#include <limits.h>

#include "transport/verbs/handshake.h"

#define POLL_BATCH 32

/* Where a tag's credit and its send meet. Either may come first, and a credit may even come before
 * its channel is opened, or while an earlier channel with that tag is still open. */
typedef struct rf_verbs_slot {
    struct rf_verbs_slot *next;
    int peer, tag;
    size_t n_channels;
    rf_verbs_channel *waiting;
    bool has_credit;
    rf_credit credit;
} slot;

struct rf_verbs_channel {
    rf_channel base;
    rf_verbs_region *region; /* NULL if it never needs one */
    rf_verbs_channel *next;  /* in one of its peer's queues */
    uint32_t handle;         /* of a receiver */

    /* Of a sender. */
    slot *slot;
    rf_credit credit;
    size_t posted_bytes;
    uint32_t last_request;
};

static void enqueue(rf_verbs_queue *queue, rf_verbs_channel *c)
{
    c->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = c;
    queue->last = c;
}

static rf_verbs_channel *dequeue(rf_verbs_queue *queue)
{
    rf_verbs_channel *c = queue->first;
    queue->first = c->next;
    return c;
}

static void finish(rf_verbs_channel *c)
{
    atomic_store(&c->base.busy, false);
}

rf_status rf_verbs_blame(const rf_verbs_transport *t, int peer, rf_status status)
{
    if (status == RF_OK)
        return RF_OK;
    const rf_rdma_port *local = &t->device.port, *remote = &t->ports[peer];
    rf_rdma_path path = t->peers[peer].route.path;
    if (!path.mtu) { /* there is no path; show the GID that an end was held to */
        path.local = local->n_gids == 1 ? local->gids : NULL;
        path.remote = remote->n_gids == 1 ? remote->gids : NULL;
    }
    return rf_error_wrap(
        status, "verbs from %s at %s to %s at %s", rf_peers_describe(t->ranks, t->ranks->rank).text,
        rf_rdma_port_text(local, path.local).text, rf_peers_describe(t->ranks, peer).text,
        rf_rdma_port_text(remote, path.remote).text);
}

static rf_status check_link(rf_verbs_transport *t, int peer, rf_status status)
{
    t->peers[peer].is_up &= status == RF_OK;
    return rf_verbs_blame(t, peer, status);
}

/* ---- Matching credits and sends ---- */

static slot **find_slot(rf_verbs_transport *t, int peer, int tag)
{
    slot **link = &t->slots[((unsigned)peer * 2654435761U + (unsigned)tag) % RF_VERBS_BUCKETS];
    while (*link && ((*link)->peer != peer || (*link)->tag != tag))
        link = &(*link)->next;
    return link;
}

static slot *get_slot(rf_verbs_transport *t, int peer, int tag)
{
    slot **link = find_slot(t, peer, tag);
    if (!*link && (*link = rf_alloc(1, sizeof **link)))
        **link = (slot){ .peer = peer, .tag = tag };
    return *link;
}

static rf_status match(rf_verbs_peer *p, slot *s)
{
    rf_verbs_channel *c = s->waiting;
    if (!c || !s->has_credit)
        return RF_OK;
    if (c->base.bytes > s->credit.capacity)
        return rf_error(RF_ERR_NETWORK, "%zu bytes do not fit into the receiver's %zu",
                        c->base.bytes, (size_t)s->credit.capacity);
    c->credit = s->credit;
    c->posted_bytes = 0;
    s->waiting = NULL;
    s->has_credit = false;
    enqueue(&p->to_write, c);
    return RF_OK;
}

static rf_status take_credit(rf_verbs_transport *t, rf_verbs_peer *p, const rf_credit *credit)
{
    slot *s = get_slot(t, p->link.peer, credit->tag);
    if (!s)
        return RF_ERR_MEMORY;
    if (s->has_credit)
        return rf_error(RF_ERR_NETWORK, "two receives have the tag %d", s->tag);
    s->credit = *credit;
    s->has_credit = true;
    return match(p, s);
}

static rf_status take_send(rf_verbs_peer *p, rf_verbs_channel *c)
{
    if (c->slot->waiting)
        return rf_error(RF_ERR_NETWORK, "two sends have the tag %d", c->slot->tag);
    c->slot->waiting = c;
    return match(p, c->slot);
}

/* ---- Posting ---- */

static rf_status post_credit(rf_verbs_peer *p)
{
    rf_credit credit = { .tag = -1 };
    if (p->to_credit.first) {
        const rf_verbs_channel *c = dequeue(&p->to_credit);
        credit = (rf_credit){ .address = (uintptr_t)c->base.spec.data,
                              .capacity = c->base.spec.capacity,
                              .key = c->region ? c->region->keys->rkey : 0,
                              .tag = c->base.spec.tag,
                              .handle = c->handle };
    }
    p->to_ring = false;
    return rf_link_post_credit(&p->link, credit);
}

static rf_status post_chunk(rf_verbs_peer *p)
{
    rf_verbs_channel *c = p->to_write.first;
    const rf_lane *lane = &p->link.lanes[RF_DATA_LANE];
    size_t offset = c->posted_bytes, bytes = RF_MIN(c->base.bytes - offset, p->max_message);
    bool is_inline = c->base.bytes <= lane->max_inline, is_last = offset + bytes == c->base.bytes;
    c->posted_bytes += bytes;
    RF_TRY(rf_link_post_write(&p->link, &(rf_link_write){
                                            .data = (char *)c->base.spec.data + offset,
                                            .bytes = (uint32_t)bytes,
                                            .region = is_inline ? NULL : c->region,
                                            .address = c->credit.address + offset,
                                            .key = c->credit.key,
                                            .immediate = c->credit.handle << 1 | is_last,
                                            .signal = is_last && !is_inline,
                                        }));
    if (!is_last)
        return RF_OK;
    dequeue(&p->to_write);
    c->last_request = lane->posted;
    if (is_inline) /* the device has its own copy */
        finish(c);
    else
        enqueue(&p->written, c);
    return RF_OK;
}

/* Posts all that the link has room for. */
static rf_status flush(rf_verbs_peer *p)
{
    while ((p->to_credit.first || p->to_ring || rf_link_owes_tokens(&p->link)) &&
           rf_link_can_credit(&p->link))
        RF_TRY(post_credit(p));
    while (p->to_write.first && rf_link_can_write(&p->link))
        RF_TRY(post_chunk(p));
    return RF_OK;
}

static rf_status start(rf_transport *base, rf_channel *channel, size_t bytes)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    rf_verbs_channel *c = (rf_verbs_channel *)channel;
    int peer = channel->spec.peer;
    rf_verbs_peer *p = &t->peers[peer];
    channel->bytes = channel->spec.sends ? bytes : 0;
    atomic_store(&channel->busy, true);
    rf_status status = rf_verbs_register(&t->memory, c->region);
    if (status != RF_OK)
        return rf_error_wrap(status, "%s", rf_peers_describe(t->ranks, t->ranks->rank).text);
    if (channel->spec.sends)
        status = take_send(p, c);
    else
        enqueue(&p->to_credit, c);
    return check_link(t, peer, status == RF_OK ? flush(p) : status);
}

static rf_status ring(rf_transport *base, int peer)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    t->peers[peer].to_ring = true;
    return t->peers[peer].is_up ? check_link(t, peer, flush(&t->peers[peer])) : RF_OK;
}

static rf_status read_mail(rf_transport *base, const rf_mail *mail)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    rf_status status = rf_verbs_answer_link(t, mail);
    return check_link(t, mail->from, status == RF_OK ? flush(&t->peers[mail->from]) : status);
}

/* ---- Progress ---- */

static rf_status take_chunk(rf_verbs_transport *t, int peer, const rf_link_event *event)
{
    uint32_t handle = event->immediate >> 1;
    rf_verbs_channel *c = handle < t->receivers.count ? t->receivers.at[handle] : NULL;
    if (!c || c->base.spec.peer != peer || !atomic_load(&c->base.busy) ||
        event->bytes > c->base.spec.capacity - c->base.bytes)
        return rf_error(RF_ERR_NETWORK, "%u bytes came without a credit", event->bytes);
    c->base.bytes += event->bytes;
    if (event->immediate & 1)
        finish(c);
    return RF_OK;
}

static rf_status take_completion(rf_verbs_transport *t, rf_verbs_peer *p, const struct ibv_wc *wc)
{
    rf_link_event event;
    RF_TRY(rf_link_complete(&p->link, wc, &event));
    if (event.kind == RF_LINK_WRITTEN)
        RF_TRY(take_chunk(t, p->link.peer, &event));
    if (event.kind == RF_LINK_CREDITED && event.credit.tag >= 0)
        RF_TRY(take_credit(t, p, &event.credit));
    uint32_t retired = p->link.lanes[RF_DATA_LANE].retired;
    while (p->written.first && (int32_t)(retired - p->written.first->last_request) >= 0)
        finish(dequeue(&p->written));
    return flush(p);
}

/* Empties the queue, since only a new completion would announce itself. A link that fails does not
 * keep the others from being served. */
static rf_status progress(rf_transport *base, rf_channel_event *event, void *context, bool *active)
{
    (void)event, (void)context; /* the peer's own device wakes it */
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    rf_status status = RF_OK;
    for (int count = POLL_BATCH; count == POLL_BATCH;) {
        struct ibv_wc completions[POLL_BATCH];
        if (rf_verbs_device_poll(&t->device, completions, &count) != RF_OK)
            return rf_error_wrap(RF_ERR_NETWORK, "%s",
                                 rf_peers_describe(t->ranks, t->ranks->rank).text);
        for (int i = 0; i < count; i++) {
            int peer = rf_link_peer_of(&completions[i]);
            if (!t->peers[peer].is_up)
                continue;
            rf_status taken = take_completion(t, &t->peers[peer], &completions[i]);
            if (taken != RF_OK)
                status = check_link(t, peer, taken);
        }
        *active |= count > 0;
    }
    return status;
}

static bool arm(rf_transport *base)
{
    return rf_verbs_device_arm(&((rf_verbs_transport *)base)->device);
}

/* ---- Opening and closing ---- */

static void channel_close(rf_transport *base, rf_channel *channel)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    rf_verbs_channel *c = (rf_verbs_channel *)channel;
    slot *s = c->slot;
    if (s && !--s->n_channels && !s->has_credit) {
        *find_slot(t, s->peer, s->tag) = s->next;
        free(s);
    }
    if (c->handle < t->receivers.count && t->receivers.at[c->handle] == c) {
        t->receivers.at[c->handle] = NULL;
        t->first_free = RF_MIN(t->first_free, c->handle);
    }
    rf_verbs_unclaim(&t->memory, c->region);
    free(c);
}

static rf_status open_sender(rf_verbs_transport *t, rf_verbs_channel *c)
{
    const rf_channel_spec *spec = &c->base.spec;
    c->slot = get_slot(t, spec->peer, spec->tag);
    if (!c->slot)
        return RF_ERR_MEMORY;
    c->slot->n_channels++;
    if (spec->capacity <= t->peers[spec->peer].link.lanes[RF_DATA_LANE].max_inline)
        return RF_OK;
    return rf_verbs_claim(&t->memory, spec->data, spec->capacity, 0, &c->region);
}

static rf_status open_receiver(rf_verbs_transport *t, rf_verbs_channel *c)
{
    const rf_channel_spec *spec = &c->base.spec;
    while (t->first_free < t->receivers.count && t->receivers.at[t->first_free])
        t->first_free++;
    if (t->first_free == t->receivers.count && !RF_PUSH(t->receivers, NULL))
        return RF_ERR_MEMORY;
    c->handle = (uint32_t)t->first_free;
    t->receivers.at[c->handle] = c;
    if (!spec->capacity)
        return RF_OK;
    return rf_verbs_claim(&t->memory, spec->data, spec->capacity,
                          IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, &c->region);
}

static rf_status channel_open(rf_transport *base, const rf_channel_spec *spec, rf_channel **out)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    RF_TRY(rf_verbs_blame(t, spec->peer, rf_verbs_offer_link(t, spec->peer)));
    rf_verbs_channel *c = rf_alloc(1, sizeof *c);
    if (!c)
        return RF_ERR_MEMORY;
    c->base.spec = *spec;
    rf_status status = spec->sends ? open_sender(t, c) : open_receiver(t, c);
    if (status == RF_OK)
        *out = &c->base;
    else
        channel_close(base, &c->base);
    return status;
}

void rf_verbs_disconnect(rf_verbs_transport *t, int peer)
{
    rf_verbs_peer *p = &t->peers[peer];
    rf_link_destroy(&p->link, &t->device, &t->memory);
    *p = (rf_verbs_peer){ .route = p->route, .max_message = p->max_message };
}

static void close_transport(rf_transport *base)
{
    rf_verbs_transport *t = (rf_verbs_transport *)base;
    for (int peer = 0; t->peers && peer < t->ranks->size; peer++)
        rf_verbs_disconnect(t, peer);
    for (size_t i = 0; i < RF_VERBS_BUCKETS; i++)
        for (slot *s = t->slots[i], *next; s; s = next) {
            next = s->next;
            free(s);
        }
    rf_verbs_device_close(&t->device);
    free(t->receivers.at);
    free(t->peers);
    free(t->ports);
    free(t);
}

static rf_short_text describe(const rf_transport *base, int peer)
{
    const rf_verbs_transport *t = (const rf_verbs_transport *)base;
    const rf_rdma_path *path = &t->peers[peer].route.path;
    char partition[16] = ""; /* unless it is the default one */
    if (path->pkey.key && path->pkey.key != UINT16_MAX)
        snprintf(partition, sizeof partition, ", pkey %#06x", path->pkey.key);
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "verbs on %.160s%s, MTU %d",
             rf_rdma_port_text(&t->device.port, path->local).text, partition, path->mtu);
    return out;
}

static const rf_transport_ops ops = {
    .name = "verbs",
    .is_rdma = true,
    .close = close_transport,
    .channel_open = channel_open,
    .channel_close = channel_close,
    .start = start,
    .progress = progress,
    .arm = arm,
    .ring = ring,
    .read_mail = read_mail,
    .describe = describe,
};

rf_status rf_verbs_transport_create(const rf_peers *ranks, rf_mailbox *mailbox,
                                    rf_verbs_transport **out)
{
    rf_verbs_transport *t = rf_alloc(1, sizeof *t);
    if (!t)
        return RF_ERR_MEMORY;
    t->base = (rf_transport){ .ops = &ops, .max_tag = INT_MAX };
    t->ranks = ranks;
    t->mailbox = mailbox;
    t->ports = rf_alloc((size_t)ranks->size, sizeof *t->ports);
    t->peers = rf_alloc((size_t)ranks->size, sizeof *t->peers);
    if (!t->ports || !t->peers) {
        close_transport(&t->base);
        return RF_ERR_MEMORY;
    }
    *out = t;
    return RF_OK;
}

#endif
