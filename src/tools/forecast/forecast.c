#include "tools/forecast/forecast.h"

#include <math.h>

#include "compile/lower/program.h"
#include "compile/passes/weight_prefetch.h"

#define EAGER_BYTES 65536 /* up to this size, MPI over TCP sends without asking the receiver */
/* A message costs the core at each end half the latency, but no more than this. */
#define MOST_MESSAGE_SECONDS 15e-6
/* And over TCP, its bytes cost that core as much as so many copies in memory: the
 * kernel's, MPI's, and the work on each packet. Fitted to `make bench WHAT=links`. */
#define TCP_COPIES 5

/* A link in one direction, or a core. It serves in the order of asking. */
typedef struct {
    double free_at, busy;
} resource;

typedef struct task task;

typedef struct {
    task *from, *to;
    double bytes;
    double sent_at, posted_at, arrives_at; /* negative until they are known */
} transfer;

typedef struct {
    rf_instruction_kind kind;
    double seconds;
    transfer *transfer;
} move;

struct task {
    int number;
    RF_VECTOR(move) moves;
    size_t next;
    double now;
    bool is_blocked; /* by a transfer whose arrival is not known yet */
    resource out, in, core;
    double kernel_seconds, message_seconds; /* of that core */
};

typedef struct {
    rf_roles roles;
    const rf_forecast_model *model;
    double flight; /* of a message: the model's latency, or 0 to find what that costs */
    rf_kernel_costs *costs;
    rf_forecast result;
    task *tasks;  /* by number */
    task **ready; /* a heap, with the earliest first */
    size_t n_ready;
    rf_map transfers;
    rf_pool pool;
} forecaster;

/* ---- From a plan to moves ---- */

static rf_status add_transfer(forecaster *f, task *t, rf_instruction_kind kind, bool sends,
                              int peer, int tag, size_t bytes)
{
    task *from = sends ? t : &f->tasks[peer], *to = sends ? &f->tasks[peer] : t;
    const char *key = rf_pool_format(&f->pool, "%d %d %d", from->number, to->number, tag);
    transfer *found = rf_map_record(&f->transfers, &f->pool, key, sizeof *found);
    if (!found)
        return RF_ERR_MEMORY;
    if (!found->from)
        *found = (transfer){ from, to, 0, -1, -1, -1 };
    if (sends)
        found->bytes = (double)bytes;
    return RF_PUSH(t->moves, (move){ .kind = kind, .transfer = found }) ? RF_OK : RF_ERR_MEMORY;
}

static bool is_prefetched(const rf_node *node)
{
    const rf_node *shard = rf_shard_behind(node);
    return shard && shard->marks.refreshes;
}

/* A server runs each worker's partition, but applies a dense joint update only once. */
static rf_status add_kernel(forecaster *f, task *t, const rf_node *node)
{
    double seconds = 0;
    if (!is_prefetched(node))
        RF_TRY(rf_kernel_cost(f->costs, node, &seconds));
    if (seconds == 0)
        return RF_OK;
    bool is_once = rf_attrs_int(node->attrs, RF_ONCE_ATTR, 0) && !rf_op_def_takes_ids(node->def);
    if (t->number)
        seconds *= f->model->server_factor * (is_once ? 1 : f->roles.workers);
    else
        seconds *= f->model->worker_factor;
    *(t->number ? &f->result.servers : &f->result.worker) += seconds;
    t->kernel_seconds += seconds;
    return RF_PUSH(t->moves, (move){ .kind = RF_COMPUTE, .seconds = seconds }) ? RF_OK
                                                                               : RF_ERR_MEMORY;
}

static rf_status add_instruction(forecaster *f, task *t, const rf_instruction *instruction)
{
    const rf_node *node = instruction->node;
    if (instruction->kind == RF_COMPUTE) {
        if (instruction->fused)
            RF_TRY(add_kernel(f, t, instruction->fused));
        return add_kernel(f, t, node);
    }
    bool sends = node->def == &rf_op_send;
    if (!sends && node->def != &rf_op_recv) /* a copy to or from a GPU */
        return RF_OK;
    const rf_transfer_attrs *attrs = node->parsed;
    f->result.bytes_vary |= node->varies != NULL;
    return add_transfer(f, t, instruction->kind, sends, (int)attrs->peer, (int)attrs->tag,
                        sends ? rf_send_steady_bytes(node) : 0);
}

static rf_status add_program(forecaster *f, const rf_partition *part)
{
    rf_program program;
    RF_TRY(rf_program_create(part->graph, &program));
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < program.instructions.count; i++)
        status = add_instruction(f, &f->tasks[part->task], &program.instructions.at[i]);
    rf_program_release(&program);
    return status;
}

static rf_status add_signal(forecaster *f, int from, int to, int tag)
{
    RF_TRY(add_transfer(f, &f->tasks[from], RF_START, true, to, tag, 0));
    return add_transfer(f, &f->tasks[to], RF_AWAIT, false, from, tag, 0);
}

static rf_status add_plan(forecaster *f, const rf_plan *plan)
{
    const rf_partition *parts = plan->parts.at;
    for (size_t i = 1; i < plan->parts.count; i++)
        RF_TRY(add_signal(f, 0, parts[i].task, parts[i].go_tag));
    for (size_t i = 0; i < plan->parts.count; i++)
        RF_TRY(add_program(f, &parts[i]));
    for (size_t i = 1; i < plan->parts.count; i++)
        RF_TRY(add_signal(f, parts[i].task, 0, parts[i].done_tag));
    return RF_OK;
}

/* ---- The heap ---- */

static void push(forecaster *f, task *t)
{
    size_t at = f->n_ready++;
    for (; at && f->ready[(at - 1) / 2]->now > t->now; at = (at - 1) / 2)
        f->ready[at] = f->ready[(at - 1) / 2];
    f->ready[at] = t;
}

static task *pop(forecaster *f)
{
    task *first = f->ready[0], *last = f->ready[--f->n_ready];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < f->n_ready; at = child) {
        child += child + 1 < f->n_ready && f->ready[child + 1]->now < f->ready[child]->now;
        if (f->ready[child]->now >= last->now)
            break;
        f->ready[at] = f->ready[child];
    }
    f->ready[at] = last;
    return first;
}

/* ---- Playing ---- */

static double occupy(resource *r, double from, double seconds)
{
    r->busy += seconds;
    return r->free_at = fmax(r->free_at, from) + seconds;
}

static bool is_colocated_with_client(const forecaster *f, const task *t)
{
    return t->number && rf_roles_rank_of(f->roles, t->number) == 0;
}

/* A colocated server interrupts its worker, whose later kernels are late by as much. */
static double work(forecaster *f, task *t, double from, double seconds)
{
    if (is_colocated_with_client(f, t))
        occupy(&f->tasks[0].core, from, seconds);
    return occupy(&t->core, from, seconds);
}

/* One end's part in a transfer. Returns when its link has done with it. */
static double carry(forecaster *f, const transfer *x, task *end, double from)
{
    task *other = end == x->from ? x->to : x->from;
    double copies = end->number ? f->roles.workers : !is_colocated_with_client(f, other);
    double each = fmin(f->model->latency / 2, MOST_MESSAGE_SECONDS) +
                  x->bytes * f->costs->copy_seconds_per_byte * (f->model->is_rdma ? 0 : TCP_COPIES);
    work(f, end, from, copies * each);
    task *host = is_colocated_with_client(f, end) ? &f->tasks[0] : end;
    host->message_seconds += copies * each;
    if (rf_roles_is_colocated(f->roles, end->number) && !other->number)
        copies--; /* one worker is on this server's own rank */
    if (copies == 0)
        return from;
    return occupy(end == x->from ? &host->out : &host->in, from,
                  copies * x->bytes / f->model->bytes_per_s);
}

static void unblock(forecaster *f, task *t, const transfer *x)
{
    if (t->is_blocked && t->moves.at[t->next].transfer == x) {
        t->is_blocked = false;
        t->now = fmax(t->now, x->arrives_at);
        push(f, t);
    }
}

static void start(forecaster *f, task *t, transfer *x)
{
    *(t == x->from ? &x->sent_at : &x->posted_at) = t->now;
    bool is_eager = x->bytes <= EAGER_BYTES;
    if (x->arrives_at >= 0 || x->sent_at < 0 || (x->posted_at < 0 && !is_eager))
        return;
    double latency = f->flight;
    double from = is_eager ? x->sent_at : fmax(x->sent_at + latency, x->posted_at) + latency;
    double left = carry(f, x, x->from, from);
    x->arrives_at = fmax(left, carry(f, x, x->to, from)) + latency;
    unblock(f, x->from, x);
    unblock(f, x->to, x);
}

static void make_move(forecaster *f, task *t)
{
    const move *m = &t->moves.at[t->next];
    if (m->kind == RF_COMPUTE) {
        t->now = work(f, t, t->now, m->seconds);
    } else if (m->kind == RF_START) {
        start(f, t, m->transfer);
    } else if (t == m->transfer->to || m->transfer->bytes > EAGER_BYTES) {
        t->is_blocked = m->transfer->arrives_at < 0;
        if (t->is_blocked)
            return;
        t->now = fmax(t->now, m->transfer->arrives_at);
    }
    if (++t->next < t->moves.count)
        push(f, t);
}

static void play(forecaster *f)
{
    const task *end = f->tasks + rf_roles_tasks(f->roles);
    for (task *t = f->tasks; t < end; t++)
        if (t->moves.count)
            push(f, t);
    while (f->n_ready)
        make_move(f, pop(f));
    for (const task *t = f->tasks; t < end; t++) {
        f->result.step = fmax(f->result.step, fmax(t->now, t->core.free_at));
        f->result.link = fmax(f->result.link, fmax(t->in.busy, t->out.busy));
        f->result.server = fmax(f->result.server, t->number ? t->kernel_seconds : 0);
        f->result.messages = fmax(f->result.messages, t->message_seconds);
    }
}

static rf_status forecast(const rf_plan *plan, rf_roles roles, const rf_forecast_model *model,
                          double flight, rf_kernel_costs *costs, rf_forecast *out)
{
    forecaster f = { .roles = roles, .model = model, .flight = flight, .costs = costs };
    int n_tasks = rf_roles_tasks(roles);
    f.tasks = rf_pool_alloc(&f.pool, (size_t)n_tasks, sizeof *f.tasks);
    f.ready = rf_pool_alloc(&f.pool, (size_t)n_tasks, sizeof(task *));
    for (int i = 0; f.tasks && i < n_tasks; i++)
        f.tasks[i].number = i;
    rf_status status = f.tasks && f.ready ? add_plan(&f, plan) : RF_ERR_MEMORY;
    if (status == RF_OK) {
        play(&f);
        *out = f.result;
    }
    for (int i = 0; f.tasks && i < n_tasks; i++)
        free(f.tasks[i].moves.at);
    rf_map_release(&f.transfers, NULL);
    rf_pool_release(&f.pool);
    return status;
}

rf_status rf_forecast_step(const rf_plan *plan, rf_roles roles, const rf_forecast_model *model,
                           rf_kernel_costs *costs, rf_forecast *out)
{
    rf_forecast instant = { 0 };
    RF_TRY(forecast(plan, roles, model, 0, costs, &instant));
    RF_TRY(forecast(plan, roles, model, model->latency, costs, out));
    out->latency = fmax(out->step - instant.step, 0);
    return RF_OK;
}
