#include "transport/liveness.h"

#include <stdlib.h>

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

/* For an abort that comes after a failed network has been closed: whether another rank reports. */
static enum {
    NOT_KNOWN,
    THIS_RANK,
    ANOTHER_RANK
} last_reporter;

static bool exit_aborts;

/* ---- With the lock held ---- */

void rf_liveness_ring(rf_network *n, int rank)
{
    rf_transport *t = n->routes.to[rank];
    if (n->peers.bells[rank])
        rf_doorbell_ring(n->peers.bells[rank]);
    else if (t->ops->ring && !atomic_load(&n->liveness.closing) &&
             !atomic_load(&n->liveness.failed))
        rf_liveness_check(n, t->ops->ring(t, rank));
}

static void tell(rf_network *n, int rank, int kind, const notice *body)
{
    if (rf_mailbox_send(n->mailbox, rank, kind, body, body ? sizeof *body : 0, NULL, 0) == RF_OK)
        rf_liveness_ring(n, rank);
}

static void tell_others(rf_network *n, int kind, const notice *body)
{
    for (int rank = 0; rank < n->peers.size; rank++)
        if (rank != n->peers.rank)
            tell(n, rank, kind, body);
}

static void record_failure(rf_network *n, const notice *note)
{
    n->liveness.failure = note->failure;
    n->liveness.reporter = note->number;
    last_reporter = note->number == n->peers.rank ? THIS_RANK : ANOTHER_RANK;
    atomic_store(&n->liveness.failed, true);
    rf_doorbell_wake(rf_network_own_bell(n), RF_CALLER);
}

void rf_liveness_check(rf_network *n, rf_status status)
{
    if (status == RF_OK || atomic_load(&n->liveness.failed))
        return;
    notice note = { .number = n->peers.rank }; /* rank 0 may be the one that failed */
    rf_failure_keep(&note.failure, status);
    record_failure(n, &note);
    tell_others(n, MAIL_FAILED, &note);
}

void rf_liveness_end_job(const rf_network *n, int exit_status, const char *message)
{
    rf_report("%s", message);
    fflush(NULL);
    if (n && rf_network_is_connected(n) && !exit_aborts) {
        rf_mpi_await_output();
        MPI_Abort(n->comm, exit_status);
    }
    _Exit(exit_status);
}

void rf_liveness_read(rf_network *n, const rf_mail *mail)
{
    const notice *note = (const notice *)mail->body;
    if (mail->kind == MAIL_ABORT)
        rf_liveness_end_job(n, note->number, note->failure.message);
    if (mail->kind == MAIL_FAILED && !atomic_load(&n->liveness.failed))
        record_failure(n, note);
    if (mail->kind == MAIL_STOP) {
        n->liveness.stop_announced |= mail->from == 0; /* rank 0 itself has yet to pass it on */
        atomic_store(n->liveness.stop_requested, true);
    }
}

void rf_liveness_tick(rf_network *n)
{
    rf_liveness *l = &n->liveness;
    rf_liveness_check(n, rf_heartbeat_check(&l->heartbeat, l->leaving));
    if (l->stop_requested && atomic_load(l->stop_requested) && !l->stop_announced &&
        !atomic_load(&l->closing)) {
        l->stop_announced = true;
        /* By way of rank 0, since a signal reaches all ranks, and each would write to each. */
        if (n->peers.rank == 0)
            tell_others(n, MAIL_STOP, NULL);
        else
            tell(n, 0, MAIL_STOP, NULL);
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

void rf_liveness_abort_by_exit(void)
{
    exit_aborts = true;
}

double rf_liveness_pass_abort_on(rf_network *n, int exit_status, const char *message)
{
    if (!n) {
        bool defers =
            last_reporter == NOT_KNOWN ? rf_mpi_launch_rank() > 0 : last_reporter == ANOTHER_RANK;
        return defers ? ABORT_PATIENCE : 0;
    }
    if (!rf_network_is_connected(n) || n->liveness.reporter == n->peers.rank)
        return 0;
    notice note = { .number = exit_status };
    snprintf(note.failure.message, sizeof note.failure.message, "%s", message);
    tell(n, n->liveness.reporter, MAIL_ABORT, &note);
    return ABORT_PATIENCE;
}
