/* Channels as persistent MPI requests, straight between the two ends' buffers. */
#include "base/clock.h"
#include "base/memory.h"
#include "transport/mpi/calls.h"
#include "transport/transport.h"

/* MPI reports only completions. A test that takes this long was copying part of a message. */
#define BUSY_TEST_SECONDS 15e-6

typedef struct {
    rf_channel base;
    size_t prepared;        /* the byte count that the requests were made for */
    size_t n_parts, n_left; /* a transfer is always n_parts messages, some perhaps empty */
    MPI_Request parts[];
} mpi_channel;

typedef struct {
    rf_transport base;
    MPI_Comm comm;
    size_t max_message;
    /* The requests in flight, and room for MPI_Testsome's results. All have room for every part of
     * every open channel, so that a transfer allocates nothing. */
    RF_VECTOR(MPI_Request) requests;
    RF_VECTOR(mpi_channel *) owners;
    RF_VECTOR(int) indices;
    RF_VECTOR(MPI_Status) statuses;
    size_t open_parts;
} mpi_transport;

static void free_requests(mpi_channel *c)
{
    for (size_t i = 0; i < c->n_parts; i++)
        if (c->parts[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&c->parts[i]);
}

static rf_status prepare(const mpi_transport *t, mpi_channel *c, size_t bytes)
{
    const rf_channel_spec *spec = &c->base.spec;
    free_requests(c);
    c->prepared = bytes;
    for (size_t i = 0; i < c->n_parts; i++) {
        size_t offset = RF_MIN(i * t->max_message, bytes);
        int count = (int)RF_MIN(bytes - offset, t->max_message);
        char *data = (char *)spec->data + offset;
        if (spec->sends)
            RF_TRY(RF_MPI(MPI_Send_init(data, count, MPI_BYTE, spec->peer, spec->tag, t->comm,
                                        &c->parts[i])));
        else
            RF_TRY(RF_MPI(MPI_Recv_init(data, count, MPI_BYTE, spec->peer, spec->tag, t->comm,
                                        &c->parts[i])));
    }
    return RF_OK;
}

static void channel_close(rf_transport *base, rf_channel *channel)
{
    mpi_channel *c = (mpi_channel *)channel;
    ((mpi_transport *)base)->open_parts -= c->n_parts;
    free_requests(c);
    free(c);
}

static rf_status channel_open(rf_transport *base, const rf_channel_spec *spec, rf_channel **out)
{
    mpi_transport *t = (mpi_transport *)base;
    size_t n_parts = RF_MAX((spec->capacity + t->max_message - 1) / t->max_message, 1);
    size_t room = t->open_parts + n_parts;
    if (!rf_reserve(&t->requests.at, &t->requests.capacity, room, sizeof(MPI_Request)) ||
        !rf_reserve(&t->owners.at, &t->owners.capacity, room, sizeof(mpi_channel *)) ||
        !rf_reserve(&t->indices.at, &t->indices.capacity, room, sizeof(int)) ||
        !rf_reserve(&t->statuses.at, &t->statuses.capacity, room, sizeof(MPI_Status)))
        return RF_ERR_MEMORY;
    mpi_channel *c = rf_alloc(1, sizeof *c + n_parts * sizeof(MPI_Request));
    if (!c)
        return RF_ERR_MEMORY;
    c->base.spec = *spec;
    c->n_parts = n_parts;
    t->open_parts += n_parts;
    for (size_t i = 0; i < n_parts; i++)
        c->parts[i] = MPI_REQUEST_NULL;

    rf_status status = prepare(t, c, spec->capacity);
    if (status == RF_OK)
        *out = &c->base;
    else
        channel_close(base, &c->base);
    return status;
}

static rf_status start(rf_transport *base, rf_channel *channel, size_t bytes)
{
    mpi_transport *t = (mpi_transport *)base;
    mpi_channel *c = (mpi_channel *)channel;
    bool sends = channel->spec.sends;
    if (sends && bytes != c->prepared)
        RF_TRY(prepare(t, c, bytes));
    channel->bytes = sends ? bytes : 0;
    c->n_left = c->n_parts;
    atomic_store(&channel->busy, true);
    base->busy_sends += sends;
    for (size_t i = 0; i < c->n_parts; i++) { /* one by one: MPI_Startall may reorder */
        RF_TRY(RF_MPI(MPI_Start(&c->parts[i])));
        t->owners.at[t->requests.count] = c;
        t->requests.at[t->requests.count++] = c->parts[i];
    }
    return RF_OK;
}

static void complete_part(mpi_transport *t, size_t index, const MPI_Status *status,
                          rf_channel_event *event, void *context)
{
    mpi_channel *c = t->owners.at[index];
    t->owners.at[index] = NULL;
    if (!c->base.spec.sends) {
        int count = 0;
        MPI_Get_count(status, MPI_BYTE, &count);
        c->base.bytes += (size_t)count;
    }
    if (--c->n_left)
        return;
    t->base.busy_sends -= c->base.spec.sends;
    event(context, &c->base, true);
    atomic_store(&c->base.busy, false);
}

/* The call's own code may say only that the cause is in one of the statuses. */
rf_status rf_mpi_test_some(size_t count, MPI_Request *requests, int *n_done, int *indices,
                           MPI_Status *statuses, rf_request_owner *owner, const void *transport)
{
    int code = MPI_Testsome((int)count, requests, n_done, indices, statuses);
    int class = MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        MPI_Error_class(code, &class);
    for (int i = 0; class == MPI_ERR_IN_STATUS && i < *n_done; i++) {
        const rf_channel_spec *spec = owner(transport, indices[i]);
        rf_status status = rf_mpi_check(statuses[i].MPI_ERROR, "MPI_Testsome");
        if (status != RF_OK)
            return rf_error_wrap(status, "%s rank %d",
                                 spec->sends ? "sending to" : "receiving from", spec->peer);
    }
    return rf_mpi_check(code, "MPI_Testsome");
}

static const rf_channel_spec *owner_of(const void *transport, int request)
{
    return &((const mpi_transport *)transport)->owners.at[request]->base.spec;
}

static rf_status progress(rf_transport *base, rf_channel_event *event, void *context, bool *active)
{
    mpi_transport *t = (mpi_transport *)base;
    if (!t->requests.count)
        return RF_OK;
    int n_done = 0;
    double began = rf_now();
    RF_TRY(rf_mpi_test_some(t->requests.count, t->requests.at, &n_done, t->indices.at,
                            t->statuses.at, owner_of, t));
    bool copied = n_done <= 0 && rf_now() - began > BUSY_TEST_SECONDS;
    *active |= n_done > 0 || copied;
    for (size_t i = 0; copied && i < t->requests.count; i++)
        event(context, &t->owners.at[i]->base, false);
    if (n_done <= 0)
        return RF_OK;

    for (int i = 0; i < n_done; i++)
        complete_part(t, (size_t)t->indices.at[i], &t->statuses.at[i], event, context);
    size_t kept = 0;
    for (size_t i = 0; i < t->requests.count; i++) {
        t->requests.at[kept] = t->requests.at[i];
        t->owners.at[kept] = t->owners.at[i];
        kept += t->owners.at[i] != NULL;
    }
    t->requests.count = kept;
    return RF_OK;
}

static void close_transport(rf_transport *base)
{
    mpi_transport *t = (mpi_transport *)base;
    free(t->requests.at);
    free(t->owners.at);
    free(t->indices.at);
    free(t->statuses.at);
    free(t);
}

static const rf_transport_ops ops = {
    .name = "mpi",
    .close = close_transport,
    .channel_open = channel_open,
    .channel_close = channel_close,
    .start = start,
    .progress = progress,
};

rf_status rf_mpi_transport_open(const void *comm, size_t max_message, rf_transport **out)
{
    int *upper_bound = NULL, found = 0;
    RF_TRY(RF_MPI(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &upper_bound, &found)));
    mpi_transport *t = rf_alloc(1, sizeof *t);
    if (!t)
        return RF_ERR_MEMORY;
    t->base = (rf_transport){ .ops = &ops, .max_tag = found ? *upper_bound : 32767 };
    t->comm = *(const MPI_Comm *)comm;
    t->max_message = max_message;
    *out = &t->base;
    return RF_OK;
}
