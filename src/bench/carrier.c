#include "bench/carrier.h"

#include "base/clock.h"
#include "transport/mpi_calls.h"

#define CONTROL_TAG 0
#define SPIN_SECONDS 5e-3 /* after which a wake-up is lost in the transfer's own time */
/* Only so often do we read the clock, and yield in case the peer is waiting for this core. */
#define POLLS_IN_A_ROW 256

/* The MPI request lives beside the channel's common part. */
typedef struct {
    rf_channel base;
    MPI_Request request;
} bare_channel;

rf_status rf_carrier_open(const rf_cluster_options *options, rf_carrier *out)
{
    *out = (rf_carrier){ .timeout = options->timeout };
    MPI_Comm_rank(MPI_COMM_WORLD, &out->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &out->size);
    if (!options->transport)
        return RF_OK;
    RF_TRY(rf_cluster_open(options, &out->cluster));
    out->engine = rf_cluster_engine(out->cluster);
    /* This thread does nothing but wait, so the service thread need never be woken. */
    atomic_fetch_add(&out->engine->bell->callers, 1);
    return RF_OK;
}

rf_status rf_carrier_close(rf_carrier *c)
{
    if (c->engine)
        atomic_fetch_sub(&c->engine->bell->callers, 1);
    rf_cluster *cluster = c->cluster;
    *c = (rf_carrier){ 0 };
    return rf_cluster_close(cluster);
}

/* ---- Channels ---- */

rf_status rf_carrier_open_channel(const rf_carrier *c, rf_channel_spec spec, rf_channel **out)
{
    if (c->engine)
        return rf_channel_open(c->engine->network, spec, out);
    bare_channel *channel = rf_alloc(1, sizeof *channel);
    if (!channel)
        return RF_ERR_MEMORY;
    channel->base.spec = spec;
    channel->request = MPI_REQUEST_NULL;
    *out = &channel->base;
    return RF_OK;
}

void rf_carrier_close_channel(const rf_carrier *c, rf_channel *channel)
{
    if (c->engine)
        rf_channel_close(c->engine->network, channel);
    else
        free(channel);
}

rf_status rf_carrier_start(const rf_carrier *c, rf_channel *channel)
{
    const rf_channel_spec *spec = &channel->spec;
    if (c->engine) {
        rf_channel_start(c->engine->network, channel, spec->capacity);
        return RF_OK;
    }
    MPI_Request *request = &((bare_channel *)channel)->request;
    int count = (int)spec->capacity;
    if (spec->sends)
        return RF_MPI(
            MPI_Isend(spec->data, count, MPI_BYTE, spec->peer, spec->tag, MPI_COMM_WORLD, request));
    return RF_MPI(
        MPI_Irecv(spec->data, count, MPI_BYTE, spec->peer, spec->tag, MPI_COMM_WORLD, request));
}

/* Bare MPI has no heartbeats, so a transfer itself must end within the timeout. */
static rf_status await_bare(const rf_carrier *c, bare_channel *channel, double timeout)
{
    double began = 0;
    for (unsigned polls = 1;; polls++) {
        int done = 0;
        RF_TRY(RF_MPI(MPI_Test(&channel->request, &done, MPI_STATUS_IGNORE)));
        if (done)
            return RF_OK;
        if (polls % POLLS_IN_A_ROW)
            continue;
        began = polls == POLLS_IN_A_ROW ? rf_now() : began;
        double waited = rf_now() - began;
        if (waited > timeout)
            return rf_error(RF_ERR_NETWORK, "over bare MPI, rank %d waited %g s for rank %d",
                            c->rank, timeout, channel->base.spec.peer);
        if (timeout == RF_NEVER || waited > 1)
            rf_sleep(fmin(waited / 8, 1e-3));
        else
            sched_yield();
    }
}

static bool is_idle(const void *channel)
{
    return !rf_channel_is_busy(channel);
}

static rf_status await_ours(const rf_carrier *c, const rf_channel *channel, bool spins)
{
    double until = RF_NEVER;
    for (unsigned polls = 1; spins && !is_idle(channel); polls++) {
        if (rf_network_poll(c->engine->network))
            until = RF_NEVER;
        if (polls % POLLS_IN_A_ROW == 0) {
            until = fmin(until, rf_now() + SPIN_SECONDS);
            spins = rf_now() < until;
            sched_yield();
        }
    }
    return is_idle(channel) ? RF_OK : rf_engine_wait(c->engine, is_idle, channel, RF_NEVER);
}

rf_status rf_carrier_await(const rf_carrier *c, rf_channel *channel)
{
    return c->engine ? await_ours(c, channel, true)
                     : await_bare(c, (bare_channel *)channel, c->timeout);
}

/* ---- Collectives ---- */

/* Sleeps, to leave the cores to ranks that are measuring. Those watch each other, so that nobody
 * else needs a deadline. */
static rf_status move(const rf_carrier *c, int peer, bool sends, void *data, size_t bytes)
{
    rf_channel *channel = NULL;
    rf_channel_spec spec = {
        .peer = peer, .tag = CONTROL_TAG, .sends = sends, .data = data, .capacity = bytes
    };
    RF_TRY(rf_carrier_open_channel(c, spec, &channel));
    rf_status status = rf_carrier_start(c, channel);
    if (status == RF_OK)
        status = c->engine ? await_ours(c, channel, false)
                           : await_bare(c, (bare_channel *)channel,
                                        sends || c->rank == 0 ? c->timeout : RF_NEVER);
    if (status == RF_OK || !c->engine)
        rf_carrier_close_channel(c, channel);
    return status;
}

rf_status rf_carrier_share(const rf_carrier *c, int root, void *data, size_t bytes)
{
    if (c->rank != 0)
        return move(c, 0, c->rank == root, data, bytes);
    if (root != 0)
        RF_TRY(move(c, root, false, data, bytes));
    for (int rank = 1; rank < c->size; rank++)
        if (rank != root)
            RF_TRY(move(c, rank, true, data, bytes));
    return RF_OK;
}

rf_status rf_carrier_gather(const rf_carrier *c, void *all, size_t bytes)
{
    for (int rank = 1; rank < c->size; rank++)
        if (c->rank == 0 || c->rank == rank)
            RF_TRY(move(c, rank - c->rank, c->rank == rank, (char *)all + (size_t)rank * bytes,
                        bytes));
    return rf_carrier_share(c, 0, all, (size_t)c->size * bytes);
}
