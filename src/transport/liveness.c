#include "transport/liveness.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/threads.h"
#include "transport/mpi/startup.h"
#include "transport/network_state.h"

#define ABORT_PATIENCE 3.0 /* seconds for the reporting rank to end the job, before we do */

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

/* For an abort that comes after a failed network has been closed: whether another rank reports. */
static enum {
    NOT_KNOWN,
    THIS_RANK,
    ANOTHER_RANK
} last_reporter;

static bool exit_aborts;

/* ---- With the lock held ---- */

static void tell(rf_network *n, int rank, int kind, const notice *body)
{
    if (rf_mailbox_send(n->mailbox, rank, kind, body, body ? sizeof *body : 0, NULL, 0) == RF_OK)
        rf_network_ring(n, rank);
}

static void tell_others(rf_network *n, int kind, const notice *body)
{
    for (int rank = 0; rank < n->peers.size; rank++)
        if (rank != n->peers.rank)
            tell(n, rank, kind, body);
}

static void record_failure(rf_network *n, const notice *news)
{
    n->liveness.failure = news->failure;
    n->liveness.reporter = news->number;
    last_reporter = news->number == n->peers.rank ? THIS_RANK : ANOTHER_RANK;
    atomic_store(&n->liveness.failed, true);
    rf_doorbell_wake(rf_network_own_bell(n), RF_CALLER);
}

void rf_liveness_check(rf_network *n, rf_status status)
{
    if (status == RF_OK || atomic_load(&n->liveness.failed))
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
    if (n && rf_network_is_connected(n) && !exit_aborts) {
        rf_mpi_await_output();
        MPI_Abort(n->comm, status);
    }
    _Exit(status);
}

void rf_liveness_read(rf_network *n, const rf_mail *mail)
{
    const notice *news = (const notice *)mail->body;
    if (mail->kind == MAIL_ABORT)
        end_job(n, news->number, news->failure.message);
    if (mail->kind == MAIL_FAILED && !atomic_load(&n->liveness.failed))
        record_failure(n, news);
    if (mail->kind == MAIL_STOP) {
        n->liveness.stop_announced = true;
        atomic_store(&stop_requested, true);
    }
}

void rf_liveness_tick(rf_network *n)
{
    rf_liveness *l = &n->liveness;
    rf_liveness_check(n, rf_heartbeat_check(&l->heartbeat, l->leaving));
    if (atomic_load(&stop_requested) && !l->stop_announced && !atomic_load(&l->closing)) {
        l->stop_announced = true;
        tell_others(n, MAIL_STOP, NULL);
    }
}

/* ---- Failing and stopping ---- */

rf_status rf_network_status(rf_network *n)
{
    return atomic_load(&n->liveness.failed) ? rf_failure_raise(&n->liveness.failure) : RF_OK;
}

void rf_network_fail(rf_network *n, rf_status status)
{
    pthread_mutex_lock(&n->lock);
    rf_liveness_check(n, status);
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

void rf_liveness_reset(void)
{
    atomic_store(&stop_requested, false);
}

void rf_liveness_abort_by_exit(void)
{
    exit_aborts = true;
}

void rf_network_abort(rf_network *n, int exit_status, const char *message)
{
    notice news = { .number = exit_status };
    snprintf(news.failure.message, sizeof news.failure.message, "%s", message);
    if (n && rf_network_is_connected(n)) {
        pthread_mutex_lock(&n->lock); /* for good */
        int reporter = n->liveness.reporter;
        double deadline = reporter == n->peers.rank ? 0 : rf_now() + ABORT_PATIENCE;
        if (deadline > 0)
            tell(n, reporter, MAIL_ABORT, &news);
        for (; rf_now() < deadline; rf_sleep(5e-3))
            rf_network_poll_locked(n);
    } else if (!n && (last_reporter == NOT_KNOWN ? rf_mpi_launch_rank() > 0
                                                 : last_reporter == ANOTHER_RANK)) {
        for (double deadline = rf_now() + ABORT_PATIENCE; rf_now() < deadline;)
            rf_sleep(deadline - rf_now());
    }
    end_job(n, exit_status, news.failure.message);
}

/* ---- Starting and finishing ---- */

static bool has_watchdog(const rf_network *n)
{
    return rf_network_is_connected(n) && n->peers.all[n->peers.rank].has_threads;
}

/* Keeps the heartbeat going while all of the rank's other threads are inside long kernels. */
static void *watch(void *context)
{
    rf_network *n = context;
    rf_liveness *l = &n->liveness;
    for (;;) {
        unsigned ticket = rf_doorbell_ticket(&l->watchdog_bell);
        if (atomic_load(&l->closing))
            return NULL;
        if (rf_network_poll(n))
            rf_doorbell_ring(rf_network_own_bell(n));
        rf_doorbell_sleep(&l->watchdog_bell, RF_SERVICE, ticket, l->heartbeat.period);
    }
}

rf_status rf_liveness_start(rf_network *n)
{
    RF_TRY(rf_heartbeat_open(&n->liveness.heartbeat, &n->peers, n->routes.mpi, n->timeout));
    return has_watchdog(n) ? rf_thread_start(watch, n, &n->liveness.watchdog) : RF_OK;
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
    int done = 0;
    rf_status status = RF_MPI(MPI_Test(request, &done, MPI_STATUS_IGNORE));
    rf_network_fail(n, status);
    return done && status == RF_OK;
}

static bool beats_have_ended(rf_network *n, void *context)
{
    return rf_heartbeat_has_ended(&n->liveness.heartbeat) && mail_is_quiet(n, context);
}

/* Leaves no message behind, which could otherwise turn up in a later communicator of the program.
 */
static rf_status disconnect(rf_network *n)
{
    MPI_Request barrier;
    RF_TRY(poll_until(n, mail_is_quiet, NULL));
    RF_TRY(RF_MPI(MPI_Ibarrier(n->comm, &barrier)));
    RF_TRY(poll_until(n, request_is_done, &barrier));
    n->liveness.leaving = true;
    RF_TRY(poll_until(n, beats_have_ended, NULL));
    rf_heartbeat_close(&n->liveness.heartbeat);
    return RF_MPI(MPI_Comm_free(&n->comm));
}

rf_status rf_liveness_finish(rf_network *n)
{
    atomic_store(&n->liveness.closing, true);
    if (has_watchdog(n)) {
        rf_doorbell_wake(&n->liveness.watchdog_bell, RF_SERVICE);
        pthread_join(n->liveness.watchdog, NULL);
    }
    RF_TRY(rf_network_status(n));
    return rf_network_is_connected(n) ? disconnect(n) : RF_OK;
}
