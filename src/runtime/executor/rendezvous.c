#include "runtime/executor/rendezvous.h"

#include <string.h>

#include "base/clock.h"

struct rf_rendezvous {
    int n_arrived;
    rf_arrival **visits;   /* by worker */
    rf_contributors party; /* set when all have come */
    char name[];
};

rf_status rf_rendezvous_table_init(rf_rendezvous_table *m, int workers, double timeout)
{
    *m = (rf_rendezvous_table){ .workers = workers, .first_to_leave = -1, .timeout = timeout };
    m->guests = rf_alloc((size_t)workers, sizeof *m->guests);
    return m->guests ? RF_OK : RF_ERR_MEMORY;
}

static void destroy_meeting(void *pointer)
{
    rf_rendezvous *meeting = pointer;
    free(meeting->visits);
    free(meeting->party.contributions);
    free(meeting->party.calls);
    free(meeting);
}

void rf_rendezvous_table_release(rf_rendezvous_table *m)
{
    rf_map_release(&m->by_name, destroy_meeting);
    free(m->guests);
}

rf_status rf_rendezvous_table_find(rf_rendezvous_table *m, const char *name, rf_rendezvous **out)
{
    rf_rendezvous *meeting = rf_map_get(&m->by_name, name);
    if (!meeting) {
        meeting = rf_alloc(1, sizeof *meeting + strlen(name) + 1);
        if (!meeting)
            return RF_ERR_MEMORY;
        memcpy(meeting->name, name, strlen(name) + 1);
        meeting->visits = rf_alloc((size_t)m->workers, sizeof(rf_arrival *));
        meeting->party.contributions = rf_alloc((size_t)m->workers, sizeof(rf_tensor *));
        meeting->party.calls = rf_alloc((size_t)m->workers, sizeof(rf_kernel_args *));
        if (!meeting->visits || !meeting->party.contributions || !meeting->party.calls ||
            rf_map_put(&m->by_name, meeting->name, meeting) != RF_OK) {
            destroy_meeting(meeting);
            return RF_ERR_MEMORY;
        }
    }
    *out = meeting;
    return RF_OK;
}

/* Lists those who have come, in worker order. Returns the first of them. */
static int form_party(const rf_rendezvous_table *m, rf_rendezvous *meeting)
{
    rf_contributors *party = &meeting->party;
    int first = -1;
    party->count = 0;
    for (int w = 0; w < m->workers; w++) {
        if (!meeting->visits[w])
            continue;
        const rf_bound_instruction *step = meeting->visits[w]->step;
        party->contributions[party->count] = rf_bound_contribution(step);
        party->calls[party->count++] = &step->args;
        first = first < 0 ? w : first;
    }
    return first;
}

static rf_status check_agreement(const rf_rendezvous_table *m, const rf_rendezvous *meeting,
                                 int leader)
{
    const rf_bound_instruction *first = meeting->visits[leader]->step;
    const rf_tensor *want = rf_bound_contribution(first);
    for (int w = leader; w < m->workers; w++)
        if (meeting->visits[w] && meeting->visits[w]->failure->status != RF_OK)
            return rf_error(RF_ERR_ABORTED, "worker %d's run failed", w);
    for (int w = leader + 1; w < m->workers; w++) {
        if (!meeting->visits[w])
            continue;
        const rf_bound_instruction *step = meeting->visits[w]->step;
        const rf_tensor *got = rf_bound_contribution(step);
        if (step->args.def != first->args.def || step->fused_args.def != first->fused_args.def ||
            rf_node_gpu(step->instruction.node) != rf_node_gpu(first->instruction.node))
            return rf_error(RF_ERR_ARGUMENT, "workers %d and %d built node \"%s\" differently",
                            leader, w, meeting->name);
        rf_shape shape = rf_op_def_takes_ids(step->args.def) /* each has its own number of rows */
                             ? rf_shape_with_rows(got->shape, rf_shape_rows(want->shape))
                             : got->shape;
        if (got->dtype != want->dtype || !rf_shape_equal(shape, want->shape))
            return rf_error(RF_ERR_SHAPE, "node \"%s\" got %s %s from worker %d, but %s %s from %d",
                            meeting->name, rf_dtype_name(want->dtype),
                            rf_shape_text(want->shape).text, leader, rf_dtype_name(got->dtype),
                            rf_shape_text(got->shape).text, w);
    }
    return RF_OK;
}

/* Kernels on a GPU are only queued, so the host cannot tell whether one has failed. The GPU itself
 * fails all of these runs if it has failed any. */
static rf_status share_faults(const rf_rendezvous_table *m, const rf_rendezvous *meeting,
                              int leader)
{
    const rf_gpu_work *first = meeting->visits[leader]->step->gpu;
    for (int w = leader + 1; first && w < m->workers; w++)
        if (meeting->visits[w])
            RF_TRY(rf_gpu_work_pass_fault(meeting->visits[w]->step->gpu, first));
    for (int w = leader + 1; first && w < m->workers; w++)
        if (meeting->visits[w])
            RF_TRY(rf_gpu_work_pass_fault(first, meeting->visits[w]->step->gpu));
    return RF_OK;
}

/* The lowest worker's step does the work, whoever came last, so that the result never depends on
 * timing. But of an update by id, each worker has its own share. */
static rf_status hold(const rf_rendezvous_table *m, rf_rendezvous *meeting, rf_store *store,
                      int threads)
{
    int leader = form_party(m, meeting);
    RF_TRY(check_agreement(m, meeting, leader));
    RF_TRY(share_faults(m, meeting, leader));
    const rf_bound_instruction *first = meeting->visits[leader]->step;
    bool by_id = rf_op_def_takes_ids(first->args.def);
    for (int w = leader; w < (by_id && first->writes ? m->workers : leader + 1); w++)
        if (meeting->visits[w])
            RF_TRY(rf_bound_run(meeting->visits[w]->step, store, &meeting->party, threads));
    for (int w = by_id ? leader : leader + 1; w < m->workers; w++) {
        if (!meeting->visits[w])
            continue;
        const rf_bound_instruction *step = meeting->visits[w]->step;
        if (step->writes)
            RF_TRY(rf_bound_copy_variable(step));
        else if (!by_id)
            RF_TRY(rf_bound_copy_result(step, first));
    }
    bool can_fail = first->gpu && first->gpu->call.op->explain;
    return can_fail ? share_faults(m, meeting, leader) : RF_OK;
}

static void leave_seat(rf_rendezvous_table *m, rf_rendezvous *meeting, int worker)
{
    meeting->visits[worker]->state = RF_ARRIVAL_OVER;
    meeting->visits[worker] = NULL;
    meeting->n_arrived--;
    m->guests[worker].waiting--;
    m->n_waiting--;
}

static void dismiss(rf_rendezvous_table *m, rf_rendezvous *meeting, rf_status status)
{
    for (int w = 0; w < m->workers; w++) {
        if (meeting->visits[w]) {
            rf_failure_keep(meeting->visits[w]->failure, status);
            leave_seat(m, meeting, w);
        }
    }
}

static rf_status check_can_meet(const rf_rendezvous_table *m, const rf_rendezvous *meeting,
                                const rf_arrival *visit)
{
    if (visit->began < m->deadlocked_at)
        return rf_error(RF_ERR_STATE,
                        "node \"%s\" needs every worker, but the others have waited %g s at other "
                        "nodes; all workers must run such nodes in the same order",
                        meeting->name, m->timeout);
    if (m->first_to_leave >= 0)
        return rf_error(RF_ERR_ABORTED, "node \"%s\" needs every worker, but worker %d has left",
                        meeting->name, m->first_to_leave);
    return RF_OK;
}

bool rf_rendezvous_arrive(rf_rendezvous_table *m, rf_arrival *visit, int worker,
                          const rf_bound_instruction *step, rf_failure *failure, rf_store *store,
                          int threads)
{
    rf_rendezvous *meeting = step->meeting;
    if (visit->cancelled) {
        if (visit->state == RF_ARRIVAL_WAITING)
            leave_seat(m, meeting, worker);
        visit->state = RF_ARRIVAL_OVER;
    }
    /* Another session of this worker may have the seat. */
    if (visit->state == RF_ARRIVAL_NONE && !meeting->visits[worker]) {
        int quorum = (int)rf_attrs_int(step->instruction.node->attrs, RF_QUORUM_ATTR, m->workers);
        if (quorum < m->workers && failure->status != RF_OK)
            return true; /* it came late to the roll call, and nobody waits for it */
        *visit = (rf_arrival){ RF_ARRIVAL_WAITING, step, failure, rf_now(), false };
        meeting->visits[worker] = visit;
        m->n_waiting++;
        if (m->guests[worker].waiting++ == 0)
            m->guests[worker].since = visit->began;
        if (++meeting->n_arrived == quorum)
            dismiss(m, meeting, hold(m, meeting, store, threads));
    }
    if (visit->state == RF_ARRIVAL_WAITING) {
        rf_status status = check_can_meet(m, meeting, visit);
        if (status != RF_OK)
            dismiss(m, meeting, status);
    }
    if (visit->state != RF_ARRIVAL_OVER)
        return false;
    visit->state = RF_ARRIVAL_NONE;
    return true;
}
