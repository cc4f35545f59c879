#include "tools/netbench/p2p.h"

#include <string.h>

#include "base/clock.h"
#include "tools/netbench/payload.h"

#define MIN_WINDOW 2
#define WINDOW_BYTES ((size_t)4 << 20)
#define MIN_ROUND_TRIPS 3

enum {
    TAG_BATCH, /* the length of the next, from the leader; 0 ends the test */
    TAG_REPLY, /* to it: ready, and later, all has arrived */
    TAG_END,   /* to it: the checks have passed, and this is how much I stalled */
    TAG_DATA
};

/* One end. That at `from` leads, and has the clock. */
typedef struct {
    const rf_carrier *carrier;
    const rf_p2p_request *request;
    bool leads;
    int peer;
    size_t window, n_sends, n_receives;
    rf_channel *batch, *reply, *ending, *sends[RF_MAX_WINDOW], *receives[RF_MAX_WINDOW];
    size_t batch_length;
    char reply_byte;
    double follower_stalled;
    RF_VECTOR(double) samples;
    char *own_memory; /* to send from, if the transport needs a kind of its own */
} end;

size_t rf_p2p_window(size_t size)
{
    return RF_MIN(RF_MAX(WINDOW_BYTES / size, MIN_WINDOW), RF_MAX_WINDOW);
}

size_t rf_p2p_memory_bytes(size_t size)
{
    return (1 + rf_p2p_window(size)) * rf_align(size);
}

static uint64_t seed_of(const end *e, int sender)
{
    return (uint64_t)sender << 40 | e->request->size << 2 | e->request->test;
}

static rf_status open_channel(const end *e, size_t tag, bool sends, void *data, size_t bytes,
                              rf_channel **out)
{
    rf_channel_spec spec = {
        .peer = e->peer, .tag = (int)tag, .sends = sends, .data = data, .capacity = bytes
    };
    return rf_carrier_open_channel(e->carrier, spec, out);
}

static rf_status open_end(end *e)
{
    size_t size = e->request->size, stride = rf_align(size);
    e->window = e->request->test == RF_PING_PONG ? 1 : rf_p2p_window(size);
    e->n_sends = e->request->test != RF_ONE_WAY || e->leads ? e->window : 0;
    e->n_receives = e->request->test != RF_ONE_WAY || !e->leads ? e->window : 0;
    char *outgoing = e->request->memory, *incoming = outgoing + stride;
    if (e->carrier->engine && rf_network_has_own_memory(e->carrier->engine->network))
        outgoing = e->own_memory = rf_carrier_alloc(e->carrier, size);
    if (!outgoing)
        return RF_ERR_MEMORY;
    rf_payload_fill(outgoing, e->n_sends ? size : 0, seed_of(e, e->carrier->rank));
    memset(incoming, 0, e->n_receives * stride);

    RF_TRY(open_channel(e, TAG_BATCH, e->leads, &e->batch_length, sizeof(size_t), &e->batch));
    RF_TRY(open_channel(e, TAG_REPLY, !e->leads, &e->reply_byte, 1, &e->reply));
    RF_TRY(open_channel(e, TAG_END, !e->leads, &e->follower_stalled, sizeof(double), &e->ending));
    for (size_t i = 0; i < e->n_sends; i++)
        RF_TRY(open_channel(e, TAG_DATA + i, true, outgoing, size, &e->sends[i]));
    for (size_t i = 0; i < e->n_receives; i++)
        RF_TRY(open_channel(e, TAG_DATA + i, false, incoming + i * stride, size, &e->receives[i]));
    return RF_OK;
}

static void close_end(end *e)
{
    for (size_t i = 0; i < e->window; i++) {
        rf_carrier_close_channel(e->carrier, e->sends[i]);
        rf_carrier_close_channel(e->carrier, e->receives[i]);
    }
    rf_carrier_close_channel(e->carrier, e->ending);
    rf_carrier_close_channel(e->carrier, e->reply);
    rf_carrier_close_channel(e->carrier, e->batch);
    rf_network_free(e->own_memory);
    free(e->samples.at);
}

static rf_status transfer(const end *e, rf_channel *channel)
{
    RF_TRY(rf_carrier_start(e->carrier, channel));
    return rf_carrier_await(e->carrier, channel);
}

/* ---- One batch ---- */

static rf_status ping(end *e, size_t count)
{
    double before = rf_now();
    for (size_t i = 0; i < count; i++) {
        RF_TRY(rf_carrier_start(e->carrier, e->receives[0]));
        RF_TRY(transfer(e, e->sends[0]));
        RF_TRY(rf_carrier_await(e->carrier, e->receives[0]));
        double now = rf_now();
        e->samples.at[e->samples.count++] = (now - before) / 2;
        before = now;
    }
    return RF_OK;
}

static rf_status pong(const end *e, size_t count)
{
    RF_TRY(rf_carrier_start(e->carrier, e->receives[0]));
    for (size_t i = 0; i < count; i++) {
        RF_TRY(rf_carrier_await(e->carrier, e->receives[0]));
        RF_TRY(rf_carrier_start(e->carrier, e->sends[0]));
        if (i + 1 < count)
            RF_TRY(rf_carrier_start(e->carrier, e->receives[0]));
        RF_TRY(rf_carrier_await(e->carrier, e->sends[0]));
    }
    return RF_OK;
}

/* A further lap of the window waits for the last messages. */
static rf_status stream(const end *e, size_t count)
{
    for (size_t i = 0; i < count + e->window; i++) {
        rf_channel *const slot[] = { e->receives[i % e->window], e->sends[i % e->window] };
        for (size_t j = 0; j < RF_LENGTH(slot); j++) {
            if (slot[j] && i >= e->window)
                RF_TRY(rf_carrier_await(e->carrier, slot[j]));
            if (slot[j] && i < count)
                RF_TRY(rf_carrier_start(e->carrier, slot[j]));
        }
    }
    return transfer(e, e->reply);
}

/* Only the leader's `count` counts. Both ends learn it as e->batch_length. */
static rf_status run_batch(end *e, size_t count, double *seconds)
{
    bool pings = e->leads && e->request->test == RF_PING_PONG;
    if (pings &&
        !rf_reserve(&e->samples.at, &e->samples.capacity, e->samples.count + count, sizeof(double)))
        return RF_ERR_MEMORY;
    e->batch_length = count;
    RF_TRY(transfer(e, e->batch));
    if (!e->batch_length)
        return RF_OK;
    RF_TRY(transfer(e, e->reply));
    double began = rf_now();
    if (e->request->test == RF_PING_PONG)
        RF_TRY(pings ? ping(e, e->batch_length) : pong(e, e->batch_length));
    else
        for (size_t done = 0; done < e->batch_length; done += RF_MAX_STREAM)
            RF_TRY(stream(e, RF_MIN(e->batch_length - done, RF_MAX_STREAM)));
    *seconds += rf_now() - began;
    return RF_OK;
}

/* ---- The test ---- */

static rf_status check_and_clear(const end *e, size_t messages)
{
    for (size_t i = 0; i < RF_MIN(e->n_receives, messages); i++) {
        RF_TRY(rf_payload_check(e->receives[i], e->carrier->rank, seed_of(e, e->peer)));
        memset(e->receives[i]->spec.data, 0, e->request->size);
    }
    return RF_OK;
}

static rf_status run_test(end *e, rf_p2p_result *out)
{
    rf_batches batches = { e->request->effort, .least = RF_MAX(e->window, MIN_ROUND_TRIPS) };
    double warm_up = 0;
    RF_TRY(run_batch(e, batches.least, &warm_up));
    RF_TRY(check_and_clear(e, batches.least));
    e->samples.count = 0;
    double began = rf_now(), stalled = rf_seconds_stalled();
    do {
        RF_TRY(run_batch(e, e->leads ? rf_batches_next(&batches) : 0, &batches.seconds));
        batches.done += e->batch_length;
    } while (e->batch_length);
    stalled = fmin((rf_seconds_stalled() - stalled) / (rf_now() - began), 1);
    RF_TRY(check_and_clear(e, batches.done));
    e->follower_stalled = stalled;
    RF_TRY(transfer(e, e->ending));
    out->stalled = 1 - (1 - stalled) * (1 - e->follower_stalled);

    double ways = e->request->test == RF_BOTH_WAYS ? 2 : 1;
    if (e->samples.count)
        out->latency = rf_latency_of(e->samples.at, e->samples.count);
    else
        out->bytes_per_s = ways * (double)e->request->size * (double)batches.done / batches.seconds;
    return RF_OK;
}

rf_status rf_p2p_measure(const rf_carrier *carrier, const rf_p2p_request *request,
                         rf_p2p_result *out)
{
    *out = (rf_p2p_result){ 0 };
    if (carrier->rank == request->from || carrier->rank == request->to) {
        static end e; /* static, because transfers keep its buffers after a failure */
        bool leads = carrier->rank == request->from;
        e = (end){ carrier, request, leads, .peer = leads ? request->to : request->from };
        RF_TRY(open_end(&e));
        RF_TRY(run_test(&e, out));
        close_end(&e);
    }
    return rf_carrier_share(carrier, request->from, out, sizeof *out);
}
