#include "transport/network.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/threads.h"
#include "transport/heartbeat.h"
#include "transport/mpi_calls.h"
#include "transport/startup.h"

#define FIRST_TAG 2        /* after those of mail and heartbeats */
#define EAGER_BYTES 1024   /* up to this size, no MPI makes a sender wait for its receiver */
#define ABORT_PATIENCE 3.0 /* seconds for the reporting rank to end the job, before we do */

/* Seconds between polls. One each millisecond costs a few percent of a core. */
#define MIN_POLL_GAP 20e-6
#define MAX_POLL_GAP 1e-3
#define DOZE 50e-3 /* where rings bring all news, and polls are only a safety net */

/* Mail for the network itself. */
enum {
    MAIL_STOP = -1,
    MAIL_FAILED = -2,
    MAIL_ABORT = -3
};

typedef struct {
    rf_failure failure;
    int number; /* MAIL_FAILED: the rank that now reports; MAIL_ABORT: the exit status */
} notice;

/* Outside the network, because a signal may come while that is being freed. */
static atomic_bool stop_requested;

static atomic_int n_connected; /* networks of several ranks; each has its own lock on MPI */

struct rf_network {
    rf_peers peers;
    bool started_mpi;
    double timeout;
    atomic_bool failed, has_mail, mail_is_moving, service_dozes, closing;
    rf_doorbell watchdog_bell;
    pthread_t watchdog;

    pthread_mutex_t lock; /* of MPI, and of everything below */
    MPI_Comm comm;
    rf_transport *transport; /* NULL in a job of one rank */
    rf_mailbox *mailbox;
    rf_mail *inbox, **inbox_end;
    rf_heartbeat heartbeat;
    rf_failure failure;
    int reporter; /* the rank that prints an abort's message */
    bool stop_announced, leaving;
    unsigned polled_ticket;
};

static rf_doorbell *own_bell(const rf_network *n)
{
    return n->peers.bells[n->peers.rank];
}

static bool has_watchdog(const rf_network *n)
{
    return n->transport && n->peers.all[n->peers.rank].has_threads;
}

/* ---- With the lock held ---- */

static void ring(const rf_network *n, int rank)
{
    if (n->peers.bells[rank])
        rf_doorbell_ring(n->peers.bells[rank]);
}

static void tell_others(rf_network *n, int kind, const notice *body)
{
    for (int rank = 0; rank < n->peers.size; rank++)
        if (rank != n->peers.rank && rf_mailbox_send(n->mailbox, rank, kind, body,
                                                     body ? sizeof *body : 0, NULL, 0) == RF_OK)
            ring(n, rank);
}

static void record_failure(rf_network *n, const notice *news)
{
    n->failure = news->failure;
    n->reporter = news->number;
    atomic_store(&n->failed, true);
    rf_doorbell_wake(own_bell(n), RF_CALLER);
}

static void check(rf_network *n, rf_status status)
{
    if (status == RF_OK || atomic_load(&n->failed))
        return;
    notice news = { .number = n->peers.rank }; /* rank 0 may be the one that failed */
    rf_failure_keep(&news.failure, status);
    record_failure(n, &news);
    tell_others(n, MAIL_FAILED, &news);
}

__attribute__((noreturn)) static void end_job(const rf_network *n, int status, const char *message)
{
    rf_report("%s", message);
    fflush(NULL);
    if (n && n->transport)
        MPI_Abort(n->comm, status);
    _Exit(status);
}

static void deliver(rf_network *n, rf_mail *mail)
{
    if (mail->kind >= 0) {
        mail->next = NULL;
        *n->inbox_end = mail;
        n->inbox_end = &mail->next;
        atomic_store(&n->has_mail, true);
        return;
    }
    const notice *news = (const notice *)mail->body;
    if (mail->kind == MAIL_ABORT)
        end_job(n, news->number, news->failure.message);
    if (mail->kind == MAIL_FAILED && !atomic_load(&n->failed))
        record_failure(n, news);
    if (mail->kind == MAIL_STOP) {
        n->stop_announced = true;
        atomic_store(&stop_requested, true);
    }
    free(mail);
}

static void on_channel(void *context, const rf_channel *channel, bool complete)
{
    const rf_network *n = context;
    rf_doorbell *bell = n->peers.bells[channel->spec.peer];
    if (!bell || channel->spec.capacity <= EAGER_BYTES || bell == own_bell(n))
        return;
    if (!complete) /* the message goes in fragments, for which both ends must be awake */
        rf_doorbell_ring(bell);
    else /* a finished send can wait for its rank's next poll, unless that rank is waiting for it */
        rf_doorbell_wake(bell, RF_CALLER);
}

static bool poll_locked(rf_network *n)
{
    /* One MPI call takes in only so many messages, and completes them in the call after. */
    unsigned ticket = rf_doorbell_ticket(own_bell(n));
    unsigned rounds = 2 + RF_MIN(ticket - n->polled_ticket, 1024) / 16;
    n->polled_ticket = ticket;

    bool active = false;
    for (unsigned i = 0; i < rounds && !atomic_load(&n->failed); i++)
        check(n, n->transport->ops->progress(n->transport, on_channel, n, &active));
    for (;;) {
        rf_mail *mail = NULL;
        check(n, rf_mailbox_receive(n->mailbox, &mail));
        if (!mail)
            break;
        deliver(n, mail);
        active = true;
    }
    atomic_store(&n->mail_is_moving, !rf_mailbox_is_quiet(n->mailbox));
    if (atomic_load(&n->failed))
        return active;
    /* The probe for mail may have completed a channel. */
    check(n, n->transport->ops->progress(n->transport, on_channel, n, &active));
    check(n, rf_heartbeat_check(&n->heartbeat, n->leaving));
    if (atomic_load(&stop_requested) && !n->stop_announced && !atomic_load(&n->closing)) {
        n->stop_announced = true;
        tell_others(n, MAIL_STOP, NULL);
    }
    return active;
}

/* ---- Progress ---- */

bool rf_network_poll(rf_network *n)
{
    if (!n->transport)
        return false;
    pthread_mutex_lock(&n->lock);
    bool active = poll_locked(n);
    pthread_mutex_unlock(&n->lock);
    return active;
}

/* Rings bring most news. But a large send may need its sender's help, and other hosts cannot ring.
 */
static bool depends_on_polls(const rf_network *n)
{
    return !n->peers.all_can_ring || atomic_load(&n->mail_is_moving) ||
           (n->transport && atomic_load(&n->transport->busy_sends));
}

void rf_network_sleep(rf_network *n, rf_sleeper who, unsigned ticket, double idle, double limit)
{
    rf_doorbell *bell = own_bell(n);
    if (who == RF_SERVICE) /* first, so that a send that starts meanwhile cannot miss it */
        atomic_store(&n->service_dozes, true);
    bool polls = depends_on_polls(n) && (who == RF_CALLER || !atomic_load(&bell->callers));
    if (who == RF_SERVICE && polls)
        atomic_store(&n->service_dozes, false);

    double seconds = n->peers.all_can_ring ? MAX_POLL_GAP : fmax(idle / 8, MIN_POLL_GAP);
    seconds = polls ? fmin(seconds, MAX_POLL_GAP) : fmin(fmax(idle, 4 * MAX_POLL_GAP), DOZE);
    rf_doorbell_sleep(bell, who, ticket, fmin(seconds, limit));
}

void rf_network_hand_over(rf_network *n)
{
    if (depends_on_polls(n) && atomic_exchange(&n->service_dozes, false))
        rf_doorbell_wake(own_bell(n), RF_SERVICE);
}

/* Keeps the heartbeat going while all of the rank's other threads are inside long kernels. */
static void *watch(void *context)
{
    rf_network *n = context;
    for (;;) {
        unsigned ticket = rf_doorbell_ticket(&n->watchdog_bell);
        if (atomic_load(&n->closing))
            return NULL;
        if (rf_network_poll(n))
            rf_doorbell_ring(own_bell(n));
        rf_doorbell_sleep(&n->watchdog_bell, RF_SERVICE, ticket, n->heartbeat.period);
    }
}

/* ---- Channels and mail ---- */

int rf_network_tag_count(const rf_network *n)
{
    return n->transport ? n->transport->max_tag - FIRST_TAG : 0;
}

rf_status rf_channel_open(rf_network *n, rf_channel_spec spec, rf_channel **out)
{
    spec.tag += FIRST_TAG;
    pthread_mutex_lock(&n->lock);
    rf_status status = n->transport->ops->channel_open(n->transport, &spec, out);
    pthread_mutex_unlock(&n->lock);
    return status;
}

void rf_channel_close(rf_network *n, rf_channel *channel)
{
    if (!channel)
        return;
    pthread_mutex_lock(&n->lock);
    n->transport->ops->channel_close(n->transport, channel);
    pthread_mutex_unlock(&n->lock);
}

void rf_channel_start(rf_network *n, rf_channel *channel, size_t bytes)
{
    rf_channel_spec spec = channel->spec; /* another thread may close it once it completes */
    pthread_mutex_lock(&n->lock);
    if (atomic_load(&n->failed))
        atomic_store(&channel->busy, true);
    else
        check(n, n->transport->ops->start(n->transport, channel, bytes));
    pthread_mutex_unlock(&n->lock);
    if (spec.sends)
        ring(n, spec.peer);
    if (spec.sends && bytes > EAGER_BYTES && !atomic_load(&own_bell(n)->callers))
        rf_network_hand_over(n);
}

void rf_network_send(rf_network *n, int to, int kind, const void *head, size_t head_size,
                     const void *tail, size_t tail_size)
{
    pthread_mutex_lock(&n->lock);
    check(n, rf_mailbox_send(n->mailbox, to, kind, head, head_size, tail, tail_size));
    pthread_mutex_unlock(&n->lock);
    ring(n, to);
}

rf_mail *rf_network_receive(rf_network *n)
{
    if (!atomic_load(&n->has_mail))
        return NULL;
    pthread_mutex_lock(&n->lock);
    rf_mail *mail = n->inbox;
    n->inbox = mail ? mail->next : NULL;
    if (!n->inbox) {
        n->inbox_end = &n->inbox;
        atomic_store(&n->has_mail, false);
    }
    pthread_mutex_unlock(&n->lock);
    return mail;
}

/* ---- Failing and stopping ---- */

rf_status rf_network_status(rf_network *n)
{
    return atomic_load(&n->failed) ? rf_failure_raise(&n->failure) : RF_OK;
}

void rf_network_fail(rf_network *n, rf_status status)
{
    pthread_mutex_lock(&n->lock);
    check(n, status);
    pthread_mutex_unlock(&n->lock);
}

void rf_network_request_stop(void)
{
    atomic_store(&stop_requested, true);
}

bool rf_network_stop_requested(void)
{
    return atomic_load(&stop_requested);
}

void rf_network_abort(rf_network *n, int exit_status, const char *message)
{
    notice news = { .number = exit_status };
    snprintf(news.failure.message, sizeof news.failure.message, "%s", message);
    if (n && n->transport) {
        pthread_mutex_lock(&n->lock); /* for good */
        double deadline = n->reporter == n->peers.rank ? 0 : rf_now() + ABORT_PATIENCE;
        if (deadline > 0 && rf_mailbox_send(n->mailbox, n->reporter, MAIL_ABORT, &news, sizeof news,
                                            NULL, 0) == RF_OK)
            ring(n, n->reporter);
        for (; rf_now() < deadline; rf_sleep(5e-3))
            poll_locked(n);
    }
    end_job(n, exit_status, news.failure.message);
}

/* ---- Opening and closing ---- */

static rf_status choose_roles(const rf_network_config *config, int size, rf_roles *out)
{
    int workers = config->workers, servers = config->servers;
    const char *ranks = size == 1 ? "rank" : "ranks";
    if (workers < 0 || servers < 0)
        return rf_error(RF_ERR_ARGUMENT, "%d workers and %d servers make no sense", workers,
                        servers);
    if (servers >= size)
        return rf_error(RF_ERR_ARGUMENT, "%d server%s would leave no worker in a job of %d %s",
                        servers, servers == 1 ? "" : "s", size, ranks);
    if (workers > size || (workers && servers && workers + servers != size))
        return rf_error(RF_ERR_ARGUMENT, "%d workers and %d servers do not fit a job of %d %s",
                        workers, servers, size, ranks);
    workers = workers ? workers : size - servers;
    *out = (rf_roles){ workers, size - workers };
    return RF_OK;
}

static rf_status connect_ranks(rf_network *n, MPI_Comm parent, rf_roles roles)
{
    MPI_Request request;
    RF_TRY(RF_MPI(MPI_Comm_idup(parent, &n->comm, &request)));
    RF_TRY(rf_mpi_wait(&request, n->timeout, "start"));
    RF_TRY(RF_MPI(MPI_Comm_set_errhandler(n->comm, MPI_ERRORS_RETURN)));
    RF_TRY(rf_peers_meet(&n->peers, &n->comm, roles, n->timeout));
    RF_TRY(rf_mailbox_create(&n->comm, &n->mailbox));
    RF_TRY(rf_mpi_transport_open(&n->comm, RF_MPI_MAX_MESSAGE, &n->transport));
    RF_TRY(rf_heartbeat_open(&n->heartbeat, &n->peers, n->transport, n->timeout));
    return has_watchdog(n) ? rf_thread_start(watch, n, &n->watchdog) : RF_OK;
}

static rf_status join(rf_network *n, const rf_network_config *config)
{
    int rank = 0, size = 1;
    MPI_Comm parent = config->mpi_comm ? *(const MPI_Comm *)config->mpi_comm : MPI_COMM_WORLD;
    if (parent == MPI_COMM_NULL)
        return rf_error(RF_ERR_ARGUMENT, "the communicator is MPI_COMM_NULL");
    if (!config->alone && rf_mpi_launched()) {
        if (atomic_load(&n_connected) && !rf_mpi_is_reentrant())
            return rf_error(RF_ERR_STATE, "a cluster is open already; for two at once, initialise "
                                          "MPI yourself with MPI_THREAD_MULTIPLE");
        RF_TRY(rf_mpi_start(&rank, &size));
        n->started_mpi = true;
        MPI_Comm_size(parent, &size);
    }
    rf_roles roles;
    RF_TRY(choose_roles(config, size, &roles));
    return size > 1 ? connect_ranks(n, parent, roles) : rf_peers_meet(&n->peers, NULL, roles, 0);
}

static void destroy(rf_network *n)
{
    for (rf_mail *mail; (mail = rf_network_receive(n));)
        free(mail);
    if (n->transport)
        n->transport->ops->close(n->transport);
    rf_mailbox_destroy(n->mailbox);
    rf_peers_release(&n->peers);
    pthread_mutex_destroy(&n->lock);
    free(n);
}

rf_status rf_network_open(const rf_network_config *config, rf_network **out)
{
    if (!config->alone) /* a session of its own must not cancel the job's stop */
        atomic_store(&stop_requested, false);
    rf_network *n = rf_alloc_buffer(sizeof *n); /* aligned for the doorbells */
    if (!n)
        return RF_ERR_MEMORY;
    *n = (rf_network){ .timeout = config->timeout, .comm = MPI_COMM_NULL, .inbox_end = &n->inbox };
    pthread_mutex_init(&n->lock, NULL);
    rf_status status = join(n, config);
    if (status == RF_OK) {
        atomic_fetch_add(&n_connected, n->transport != NULL);
        *out = n;
        return RF_OK;
    }
    if (n->started_mpi)
        rf_mpi_cancel();
    if (status != RF_ERR_NETWORK) /* in which case MPI may still hold our buffers */
        destroy(n);
    return status;
}

static rf_status poll_until(rf_network *n, bool (*done)(rf_network *, void *), void *context)
{
    for (double start = rf_now(); !done(n, context); rf_sleep(fmin((rf_now() - start) / 8, 1e-3))) {
        rf_network_poll(n);
        RF_TRY(rf_network_status(n));
    }
    return RF_OK;
}

static bool mail_is_quiet(rf_network *n, void *context)
{
    (void)context;
    return rf_mailbox_is_quiet(n->mailbox);
}

static bool request_is_done(rf_network *n, void *request)
{
    (void)n;
    int done = 0;
    MPI_Test(request, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool beats_have_ended(rf_network *n, void *context)
{
    return rf_heartbeat_has_ended(&n->heartbeat) && mail_is_quiet(n, context);
}

/* Leaves no message behind, which could otherwise turn up in a later communicator of the program.
 */
static rf_status disconnect(rf_network *n)
{
    MPI_Request barrier;
    RF_TRY(poll_until(n, mail_is_quiet, NULL));
    RF_TRY(RF_MPI(MPI_Ibarrier(n->comm, &barrier)));
    RF_TRY(poll_until(n, request_is_done, &barrier));
    n->leaving = true;
    RF_TRY(poll_until(n, beats_have_ended, NULL));
    rf_heartbeat_close(&n->heartbeat);
    return RF_MPI(MPI_Comm_free(&n->comm));
}

rf_status rf_network_close(rf_network *n)
{
    atomic_store(&n->closing, true);
    if (has_watchdog(n)) {
        rf_doorbell_wake(&n->watchdog_bell, RF_SERVICE);
        pthread_join(n->watchdog, NULL);
    }
    RF_TRY(rf_network_status(n));
    if (n->transport)
        RF_TRY(disconnect(n));
    atomic_fetch_sub(&n_connected, n->transport != NULL);
    if (n->started_mpi)
        rf_mpi_finish();
    destroy(n);
    return RF_OK;
}

const rf_peers *rf_network_peers(const rf_network *n)
{
    return &n->peers;
}

const char *rf_network_transport_name(const rf_network *n)
{
    return n->transport ? n->transport->ops->name : "none";
}
