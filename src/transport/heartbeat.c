#include "transport/heartbeat.h"

#include "base/clock.h"

rf_status rf_heartbeat_open(rf_heartbeat *h, const rf_peers *peers, rf_transport *t, double timeout)
{
    *h = (rf_heartbeat){
        .peers = peers,
        .transport = t,
        .timeout = timeout,
        .period = fmin(timeout / 8, 1),
        .last_check = rf_now(),
    };
    int next = (peers->rank + 1) % peers->size;
    int previous = (peers->rank + peers->size - 1) % peers->size;
    RF_TRY(t->ops->channel_open(
        t, &(rf_channel_spec){ next, RF_HEARTBEAT_TAG, true, &h->beat, .capacity = 1 },
        &h->to_next));
    RF_TRY(t->ops->channel_open(
        t, &(rf_channel_spec){ previous, RF_HEARTBEAT_TAG, false, &h->heard, .capacity = 1 },
        &h->from_previous));
    return t->ops->start(t, h->from_previous, 1);
}

rf_status rf_heartbeat_check(rf_heartbeat *h, bool leaving)
{
    rf_transport *t = h->transport;
    double now = rf_now();
    /* Time in which we did not look, as when the whole job was suspended, is not the peer's fault.
     */
    h->silence += fmin(now - h->last_check, 2 * h->period);
    h->last_check = now;

    if (!h->heard_goodbye && !atomic_load(&h->from_previous->busy)) {
        h->silence = 0;
        h->heard_goodbye = h->from_previous->bytes == 0;
        if (!h->heard_goodbye)
            RF_TRY(t->ops->start(t, h->from_previous, 1));
    }
    if (!h->said_goodbye && !atomic_load(&h->to_next->busy) &&
        (leaving || now - h->last_beat >= h->period)) {
        h->last_beat = now;
        h->said_goodbye = leaving;
        RF_TRY(t->ops->start(t, h->to_next, leaving ? 0 : 1));
    }

    int previous = h->from_previous->spec.peer;
    if (h->silence > h->timeout && !h->heard_goodbye && h->peers->all[previous].has_threads)
        return rf_error(RF_ERR_NETWORK,
                        "%s has been silent for %g s, while %s waited for its heartbeat",
                        rf_peers_describe(h->peers, previous).text, h->timeout,
                        rf_peers_describe(h->peers, h->peers->rank).text);
    return RF_OK;
}

bool rf_heartbeat_has_ended(const rf_heartbeat *h)
{
    return h->heard_goodbye && h->said_goodbye && !atomic_load(&h->to_next->busy);
}

void rf_heartbeat_close(rf_heartbeat *h)
{
    h->transport->ops->channel_close(h->transport, h->to_next);
    h->transport->ops->channel_close(h->transport, h->from_previous);
}
