#include "tools/netbench/flows.h"

#include <string.h>

#include "base/clock.h"
#include "tools/netbench/p2p.h"
#include "tools/netbench/payload.h"

/* ---- Patterns ---- */

rf_status rf_flows_of_bisection(const rf_machines *machines, rf_flows *out)
{
    for (int host = 0; host < machines->count; host++)
        for (int rank = host; rank < machines->count; rank++)
            if (machines->at[rank].first_on_host == host &&
                !RF_PUSH(*out, (rf_flow){ .from = rank }))
                return RF_ERR_MEMORY;
    for (size_t i = 0; i < out->count; i++)
        out->at[i].to = out->at[(i + out->count / 2) % out->count].from;
    return RF_OK;
}

rf_status rf_flows_of_incast(const rf_machines *machines, rf_flows *out)
{
    bool is_one_host = rf_machines_count_hosts(machines) == 1;
    for (int rank = 1; rank < machines->count; rank++)
        if ((is_one_host || !rf_machines_share_host(machines, 0, rank)) &&
            !RF_PUSH(*out, (rf_flow){ rank, 0 }))
            return RF_ERR_MEMORY;
    return RF_OK;
}

/* ---- A rank's ends ---- */

enum {
    TAG_CONFIRM, /* from the receiver, after each stream */
    TAG_DATA
};

typedef struct {
    rf_channel *confirm, *slots[RF_MAX_WINDOW];
    bool sends;
    char confirmation, *memory;
    size_t left;                      /* of the batch, with the current stream */
    size_t length, started, finished; /* in that stream */
} end;

typedef struct {
    const rf_carrier *carrier;
    size_t size, window;
    end *ends;
    size_t n_ends;
    end **running;        /* the ends that have not finished the batch, */
    rf_channel **awaited; /* and what each waits for */
    double *seconds;      /* by rank: what its flow took in the batch */
    rf_pool pool;
} streamer;

static uint64_t seed_of(const streamer *s, int sender)
{
    return (uint64_t)sender << 32 | s->size;
}

static rf_status open_end(streamer *s, bool sends, int peer)
{
    const rf_carrier *c = s->carrier;
    end *e = &s->ends[s->n_ends++];
    size_t stride = sends ? 0 : rf_align(s->size), bytes = sends ? s->size : s->window * stride;
    RF_TRY(rf_carrier_check_room(c, bytes));
    e->sends = sends;
    e->memory = sends ? rf_carrier_alloc(c, bytes) : rf_alloc_buffer(bytes);
    if (!e->memory)
        return RF_ERR_MEMORY;
    if (sends)
        rf_payload_fill(e->memory, bytes, seed_of(s, c->rank));
    else
        memset(e->memory, 0, bytes);
    rf_channel_spec spec = {
        .peer = peer, .tag = TAG_CONFIRM, .sends = !sends, .data = &e->confirmation, .capacity = 1
    };
    RF_TRY(rf_carrier_open_channel(c, spec, &e->confirm));
    for (size_t i = 0; i < s->window; i++) {
        spec = (rf_channel_spec){ .peer = peer,
                                  .tag = TAG_DATA + (int)i,
                                  .sends = sends,
                                  .data = e->memory + i * stride,
                                  .capacity = s->size };
        RF_TRY(rf_carrier_open_channel(c, spec, &e->slots[i]));
    }
    return RF_OK;
}

static rf_status open_streamer(streamer *s, const rf_flows *flows)
{
    int rank = s->carrier->rank;
    size_t own = 0;
    for (size_t i = 0; i < flows->count; i++)
        own += flows->at[i].from == rank || flows->at[i].to == rank;
    s->ends = rf_pool_alloc(&s->pool, own, sizeof *s->ends);
    s->running = rf_pool_alloc(&s->pool, own, sizeof(end *));
    s->awaited = rf_pool_alloc(&s->pool, own, sizeof(rf_channel *));
    s->seconds = rf_pool_alloc(&s->pool, (size_t)s->carrier->size, sizeof *s->seconds);
    if (!s->ends || !s->running || !s->awaited || !s->seconds)
        return RF_ERR_MEMORY;
    for (const rf_flow *flow = flows->at; flow < flows->at + flows->count; flow++)
        if (flow->from == rank || flow->to == rank)
            RF_TRY(open_end(s, flow->from == rank, flow->from == rank ? flow->to : flow->from));
    return RF_OK;
}

static void close_streamer(streamer *s)
{
    for (end *e = s->ends; e < s->ends + s->n_ends; e++) {
        for (size_t i = 0; i < s->window; i++)
            rf_carrier_close_channel(s->carrier, e->slots[i]);
        rf_carrier_close_channel(s->carrier, e->confirm);
        rf_network_free(e->memory);
    }
    rf_pool_release(&s->pool);
}

/* ---- One batch ---- */

/* Starts all that may start. *awaited is the channel that the end has finished with, or NULL at
 * first. It becomes the next to wait for, or NULL once the batch is confirmed. */
static rf_status advance(const streamer *s, end *e, rf_channel **awaited)
{
    if (*awaited && *awaited != e->confirm) {
        e->finished++;
    } else {
        e->left -= e->length;
        e->length = RF_MIN(e->left, RF_MAX_STREAM);
        e->started = e->finished = 0;
    }
    const size_t window = RF_MAX(s->window, 1);
    while (e->started < RF_MIN(e->length, e->finished + window))
        RF_TRY(rf_carrier_start(s->carrier, e->slots[e->started++ % window]));
    if (e->finished < e->length) {
        *awaited = e->slots[e->finished % window];
        return RF_OK;
    }
    *awaited = e->left ? e->confirm : NULL;
    return e->left ? rf_carrier_start(s->carrier, e->confirm) : RF_OK;
}

static rf_status run_batch(streamer *s, size_t messages)
{
    const rf_carrier *c = s->carrier;
    RF_TRY(rf_carrier_gather(c, s->seconds, sizeof *s->seconds)); /* to start together */
    double began = rf_now();
    for (size_t i = 0; i < s->n_ends; i++) {
        s->running[i] = &s->ends[i];
        s->awaited[i] = NULL;
        s->ends[i].left = messages;
        RF_TRY(advance(s, s->running[i], &s->awaited[i]));
    }
    for (size_t count = s->n_ends, i = 0; count;) {
        RF_TRY(rf_carrier_await_any(c, s->awaited, count, &i));
        RF_TRY(advance(s, s->running[i], &s->awaited[i]));
        if (s->awaited[i])
            continue;
        if (s->running[i]->sends)
            s->seconds[c->rank] = rf_now() - began;
        count--;
        s->running[i] = s->running[count];
        s->awaited[i] = s->awaited[count];
    }
    return rf_carrier_gather(c, s->seconds, sizeof *s->seconds);
}

/* ---- Measuring ---- */

static rf_status check_and_clear(const streamer *s, size_t messages)
{
    for (const end *e = s->ends; e < s->ends + s->n_ends; e++) {
        for (size_t i = 0; !e->sends && i < RF_MIN(s->window, messages); i++) {
            const rf_channel *slot = e->slots[i];
            RF_TRY(rf_payload_check(slot, s->carrier->rank, seed_of(s, slot->spec.peer)));
            memset(slot->spec.data, 0, s->size);
        }
    }
    return RF_OK;
}

rf_status rf_flows_measure(const rf_carrier *carrier, const rf_flows *flows, size_t size,
                           rf_effort effort, double *total_bytes_per_s, double *bytes_per_s)
{
    static streamer s; /* static, because transfers keep its buffers after a failure */
    s = (streamer){ carrier, size, .window = rf_p2p_window(size) };
    rf_batches batches = { effort, .least = s.window };
    double *seconds = rf_pool_alloc(&s.pool, flows->count, sizeof *seconds);
    RF_TRY(seconds ? open_streamer(&s, flows) : RF_ERR_MEMORY);
    RF_TRY(run_batch(&s, s.window));
    RF_TRY(check_and_clear(&s, s.window));
    size_t longest_batch = 0;
    for (size_t messages; (messages = rf_batches_next(&batches));) {
        RF_TRY(run_batch(&s, messages));
        double slowest = 0;
        for (size_t i = 0; i < flows->count; i++) {
            seconds[i] += s.seconds[flows->at[i].from];
            slowest = fmax(slowest, s.seconds[flows->at[i].from]);
        }
        batches.done += messages;
        batches.seconds += slowest;
        longest_batch = RF_MAX(longest_batch, messages);
    }
    RF_TRY(check_and_clear(&s, longest_batch));
    RF_TRY(rf_carrier_gather(carrier, s.seconds, sizeof *s.seconds)); /* all checks have passed */

    double bytes = (double)size * (double)batches.done;
    for (size_t i = 0; i < flows->count; i++)
        bytes_per_s[i] = bytes / seconds[i];
    *total_bytes_per_s = bytes * (double)flows->count / batches.seconds;
    close_streamer(&s);
    return RF_OK;
}
