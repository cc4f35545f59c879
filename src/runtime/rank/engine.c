#include "runtime/rank/engine.h"

#include <sched.h>
#include <string.h>

#include "base/clock.h"
#include "base/threads.h"
#include "runtime/rank/deadlock.h"
#include "runtime/rank/remote_plan.h"
#include "runtime/rank/server.h"

#define SPIN_SECONDS 50e-6 /* about what going to sleep and being woken would cost */

/* Most of a GPU's steps end within the first of these. After it, a nap costs a step little. */
#define GPU_SPIN_SECONDS 2e-3
#define GPU_NAP_SECONDS 100e-6

/* ---- The serving loop ---- */

static void tell_all(rf_engine *e, int kind, int worker)
{
    for (int rank = 0; rank < rf_roles_ranks(e->roles); rank++)
        rf_network_send(e->network, rank, kind, &worker, sizeof worker, NULL, 0);
}

static void read_mail(rf_engine *e, const rf_mail *mail)
{
    int number = 0; /* which is all that most kinds hold */
    memcpy(&number, mail->body, RF_MIN(mail->size, sizeof number));
    switch (mail->kind) {
    case RF_MAIL_INSTALL:
        rf_server_install(e, mail);
        break;
    case RF_MAIL_CANCEL:
        rf_server_cancel(e, mail->from, number);
        break;
    case RF_MAIL_STUCK:
        if (rf_deadlock_note(e, number))
            tell_all(e, RF_MAIL_DEADLOCK, number);
        break;
    case RF_MAIL_DEADLOCK:
        e->meetings.deadlocked_at = rf_now();
        break;
    case RF_MAIL_LEAVING:
        if (++e->n_left == e->roles.workers)
            tell_all(e, RF_MAIL_ALL_LEFT, mail->from);
        else if (e->n_left == 1)
            tell_all(e, RF_MAIL_LEFT, mail->from);
        break;
    default:
        if (e->meetings.first_to_leave < 0)
            e->meetings.first_to_leave = number;
        if (mail->kind == RF_MAIL_ALL_LEFT)
            atomic_store(&e->all_left, true);
    }
}

void rf_engine_add_errand(rf_engine *e, rf_errand *errand)
{
    errand->next = e->errands;
    e->errands = errand;
    atomic_fetch_add(&e->n_errands, 1);
}

static bool serve(rf_engine *e, int threads)
{
    bool moved = false, awaits_gpu = false;
    for (rf_mail *mail; (mail = rf_network_receive(e->network)); moved = true) {
        read_mail(e, mail);
        free(mail);
    }
    for (rf_errand **link = &e->errands; *link;) {
        rf_errand *errand = *link;
        bool finished = false;
        moved |= errand->advance(errand, threads, &finished) || finished;
        if (!finished) {
            awaits_gpu |= errand->awaits_gpu;
            link = &errand->next;
            continue;
        }
        *link = errand->next;
        errand->destroy(errand);
        atomic_fetch_sub(&e->n_errands, 1);
    }
    atomic_store(&e->awaits_gpu, awaits_gpu);
    rf_deadlock_look(e);
    return moved;
}

/* One pass. Returns whether anything moved, in which case another pass may find more. */
static bool take_turn(rf_engine *e, rf_sleeper who)
{
    bool moved = rf_network_poll(e->network), served = pthread_mutex_trylock(&e->serving) == 0;
    if (served) {
        /* A second thread would get a second OpenMP pool, and fight the first for the cores. */
        moved |= serve(e, who == RF_CALLER ? e->threads : 1);
        pthread_mutex_unlock(&e->serving);
    }
    /* What we moved may be what another thread is waiting for, or has just looked at. */
    if (moved && (!served || atomic_load(&e->bell->callers) > (who == RF_CALLER)))
        rf_doorbell_wake(e->bell, RF_CALLER);
    return moved;
}

void rf_engine_nudge(rf_engine *e)
{
    rf_failure message = { .status = RF_OK }; /* serving must not change what the caller reports */
    rf_failure_keep(&message, RF_ERR_ABORTED);
    take_turn(e, RF_SERVICE);
    rf_doorbell_ring(e->bell);
    (void)rf_failure_raise(&message);
}

/* Has this thread, when it is woken, wait for a core that is free or whose turn is over, and not
 * push aside one that computes. It then finds several messages at once. Only a hint. */
static void stop_preempting(void)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        (void)sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
}

/* Between two passes that moved nothing, the last of which ended `idle` seconds ago. */
static void rest(rf_engine *e, rf_sleeper who, unsigned ticket, double idle, double limit,
                 bool polls)
{
    if (polls && idle < GPU_SPIN_SECONDS)
        sched_yield();
    else
        rf_network_sleep(e->network, who, ticket, idle,
                         polls ? fmin(limit, GPU_NAP_SECONDS) : limit);
}

static void *run_service(void *context)
{
    rf_engine *e = context;
    /* Other transports move nothing without it. In shm, whoever waits for it leaves a core free. */
    if (rf_network_lends_to_all(e->network))
        stop_preempting();
    for (double active = rf_now();;) {
        unsigned ticket = rf_doorbell_ticket(e->bell);
        if (atomic_load(&e->service_ends))
            return NULL;
        if (take_turn(e, RF_SERVICE)) {
            active = rf_now();
            continue;
        }
        bool polls = atomic_load(&e->awaits_gpu) && !atomic_load(&e->bell->callers);
        rest(e, RF_SERVICE, ticket, rf_now() - active, RF_NEVER, polls);
    }
}

static rf_status serve_until(rf_engine *e, bool (*ready)(const void *), const void *context,
                             double deadline, bool polls)
{
    rf_status status = RF_OK;
    unsigned ticket;
    bool moved;
    atomic_fetch_add(&e->bell->callers, 1);
    for (double active = rf_now(), ready_at = RF_NEVER;;) {
        ticket = rf_doorbell_ticket(e->bell);
        moved = take_turn(e, RF_CALLER);
        double now = rf_now();
        status = rf_network_status(e->network);
        if (ready(context))
            ready_at = fmin(ready_at, now);
        else if (status == RF_OK && now > deadline)
            status = rf_error(RF_ERR_TIMEOUT, "it was waiting for %s",
                              polls ? "its GPU" : "another task");
        /* Staying while things move saves waking the service thread for them. */
        if (status != RF_OK || now >= ready_at + (moved ? SPIN_SECONDS : 0))
            break;
        if (moved)
            active = now;
        else if (!e->may_spin || now - active > SPIN_SECONDS)
            rest(e, RF_CALLER, ticket, now - active, deadline - now,
                 polls || atomic_load(&e->awaits_gpu));
    }
    atomic_fetch_sub(&e->bell->callers, 1);

    /* Is there work that we have not seen to? */
    if (moved || ticket != rf_doorbell_ticket(e->bell) || atomic_load(&e->awaits_gpu))
        rf_doorbell_ring(e->bell);
    else
        rf_network_hand_over(e->network);
    return status;
}

rf_status rf_engine_wait(rf_engine *e, bool (*ready)(const void *), const void *context,
                         double deadline)
{
    return serve_until(e, ready, context, deadline, false);
}

rf_status rf_engine_poll(rf_engine *e, bool (*ready)(const void *), const void *context,
                         double deadline)
{
    return serve_until(e, ready, context, deadline, true);
}

static bool is_settled(const void *context)
{
    return !atomic_load(&((const rf_engine *)context)->n_abandoned);
}

rf_status rf_engine_settle(rf_engine *e, double deadline)
{
    return is_settled(e) ? RF_OK : rf_engine_wait(e, is_settled, e, deadline);
}

/* ---- Lifetime ---- */

int rf_engine_default_threads(const rf_peers *peers, int rank)
{
    return (int)fmax(rf_peers_core_share(peers, rank), 1);
}

rf_target rf_engine_target(const rf_engine *e)
{
    return (rf_target){
        .roles = e->roles,
        .fabric = e->network ? rf_network_fabric(e->network) : (rf_fabric){ 0 },
        .client = e->rank < e->roles.workers ? e->rank : 0,
        .threads = e->threads,
        .gpus = e->gpus.each,
        .prefers_gpu = e->gpus.each > 0,
        .gpu_groups = e->gpus.groups,
    };
}

rf_executor_config rf_engine_executor_config(rf_engine *e, int client, int first_tag)
{
    return (rf_executor_config){
        .network = e->network,
        .store = &e->store,
        .meetings = &e->meetings,
        .cards = &e->gpus.cards,
        .client = client,
        .first_tag = first_tag,
        .threads = e->threads,
    };
}

static void destroy(rf_engine *e)
{
    rf_rendezvous_table_release(&e->meetings);
    rf_store_release(&e->store);
    rf_job_gpus_release(&e->gpus);
    pthread_mutex_destroy(&e->serving);
    free(e);
}

/* No rank may free memory that another has mapped, and none closes before all have come here. */
static rf_status close_network(rf_engine *e)
{
    rf_cards_unmap(&e->gpus.cards);
    return rf_network_close(e->network);
}

static rf_status give_up(rf_engine *e, rf_status status)
{
    rf_failure cause = { RF_OK };
    rf_failure_keep(&cause, status);
    (void)close_network(e);
    destroy(e);
    return rf_failure_raise(&cause);
}

rf_status rf_engine_open(const rf_network_config *config, int threads, const char *device,
                         rf_engine **out)
{
    RF_TRY(rf_threads_check(threads));
    rf_engine *e = rf_alloc(1, sizeof *e);
    if (!e)
        return RF_ERR_MEMORY;
    atomic_init(&e->references, 1);
    pthread_mutex_init(&e->serving, NULL);
    rf_store_init(&e->store);
    rf_status status = rf_network_open(config, &e->network);
    if (status != RF_OK) {
        destroy(e);
        return status;
    }

    status = rf_job_gpus_open(&e->gpus, e->network, device);
    if (status != RF_OK) /* on all ranks, so the network can close in good order */
        return give_up(e, status);

    const rf_peers *peers = rf_network_peers(e->network);
    e->rank = peers->rank;
    e->roles = peers->all[e->rank].roles;
    e->bell = peers->bells[e->rank];
    e->threads = threads ? threads : rf_engine_default_threads(peers, e->rank);
    e->may_spin = rf_peers_core_share(peers, e->rank) >= 1;
    status = rf_rendezvous_table_init(&e->meetings, e->roles.workers, config->timeout);
    if (status == RF_OK && peers->size > 1 && peers->all[e->rank].has_threads) {
        status = rf_thread_start(run_service, e, &e->service);
        e->has_service = status == RF_OK;
    }
    if (status != RF_OK) {
        rf_network_fail(e->network, status);
        return give_up(e, status);
    }
    *out = e;
    return RF_OK;
}

static bool is_finished(const void *context)
{
    const rf_engine *e = context;
    return atomic_load(&e->all_left) && !atomic_load(&e->n_errands);
}

rf_status rf_engine_close(rf_engine *e)
{
    rf_remote_plan_retire_all(e);
    (void)rf_engine_settle(e, RF_NEVER); /* or a server could leave before an install reached it */
    if (rf_roles_ranks(e->roles) == 1)
        atomic_store(&e->all_left, true);
    else if (e->rank < e->roles.workers)
        rf_network_send(e->network, 0, RF_MAIL_LEAVING, NULL, 0, NULL, 0);
    if (e->has_service) { /* from here on, this thread serves */
        atomic_store(&e->service_ends, true);
        rf_doorbell_wake(e->bell, RF_SERVICE);
        pthread_join(e->service, NULL);
    }
    (void)rf_engine_wait(e, is_finished, e, RF_NEVER); /* the close reports the same failure */
    rf_status status = close_network(e);
    e->network = NULL;
    if (status != RF_OK)
        rf_engine_retain(e); /* for good, as MPI may still hold its buffers */
    return status;
}

void rf_engine_retain(rf_engine *e)
{
    atomic_fetch_add(&e->references, 1);
}

void rf_engine_release(rf_engine *e)
{
    if (!e || atomic_fetch_sub(&e->references, 1) > 1)
        return;
    if (!e->network || rf_engine_close(e) == RF_OK)
        destroy(e);
}
