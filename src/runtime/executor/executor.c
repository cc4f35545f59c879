#include "runtime/executor/executor.h"

#include "base/clock.h"
#include "base/threads.h"
#include "runtime/executor/weight_prefetch.h"

void rf_executor_begin(rf_executor *e, rf_trace_lane lane)
{
    rf_weight_prefetch_check(e, e->failure.status == RF_OK);
    e->next = e->sent = e->received = 0;
    e->lane = lane;
    e->failure.status = e->arrival.cancelled ? RF_ERR_ECHO : RF_OK;
    if (e->gpus)
        rf_failure_keep(&e->failure, rf_gpu_program_begin(e->gpus, lane));
}

void rf_executor_cancel(rf_executor *e)
{
    e->arrival.cancelled = true;
    e->failure.status = RF_ERR_ECHO;
}

static bool has_failed(const rf_executor *e)
{
    return e->failure.status != RF_OK;
}

static size_t bytes_to_start(const rf_bound_instruction *step)
{
    if (step->cut_to)
        return step->cut_to;
    return step->sources && step->channel->spec.sends ? rf_tensor_bytes(step->sources[0]) + 1
                                                      : step->channel->spec.capacity;
}

/* Each of these tries one step, and returns whether it is done. */

static bool start_transfer(rf_executor *e, const rf_bound_instruction *step)
{
    if (!has_failed(e))
        rf_failure_keep(&e->failure, rf_bound_check_initialized(step));
    rf_channel_start(e->config.network, step->channel, has_failed(e) ? 0 : bytes_to_start(step));
    return true;
}

static bool await_transfer(rf_executor *e, const rf_bound_instruction *step)
{
    if (rf_channel_is_busy(step->channel)) {
        rf_channel_await(e->config.network, step->channel);
        return false;
    }
    if (!step->channel->bytes && !has_failed(e))
        rf_failure_keep(&e->failure, rf_error(RF_ERR_ECHO, "the run failed on rank %d",
                                              step->channel->spec.peer));
    if (step->channel->spec.peer != rf_network_peers(e->config.network)->rank)
        *(step->channel->spec.sends ? &e->sent : &e->received) += step->channel->bytes;
    const rf_node *node = step->instruction.node;
    if (node->varies && node->n_out && !has_failed(e)) {
        rf_tensor *received = e->makers[node->id]->args.out;
        received->shape.dims[0] =
            (int64_t)((step->channel->bytes - 1) / rf_tensor_row_bytes(received));
    }
    return true;
}

static bool start_copy(rf_executor *e, const rf_bound_instruction *step)
{
    if (!has_failed(e))
        rf_failure_keep(&e->failure, rf_bound_fit(step));
    rf_failure_keep(&e->failure, rf_gpu_program_start(e->gpus, step, has_failed(e)));
    return true;
}

static bool await_copy(rf_executor *e, const rf_bound_instruction *step)
{
    bool is_over;
    rf_failure_keep(&e->failure, rf_gpu_program_await(e->gpus, step, &is_over));
    return is_over;
}

/* Unlike the others, this may be done with several steps. It then stands at the last of them. */
static bool replay(rf_executor *e)
{
    size_t count = 0;
    if (!has_failed(e) && e->lane.thread == RF_UNTRACED && !e->config.kernels.check_numerics)
        rf_failure_keep(&e->failure, rf_gpu_program_replay(e->gpus, e->next, &count));
    e->next += count ? count - 1 : 0;
    return count;
}

static void *run_helper(void *context)
{
    rf_executor *e = context;
    const rf_peers *peers = rf_network_peers(e->config.network);
    e->helper.failure.status = RF_OK;
    rf_failure_keep(&e->helper.failure, rf_bound_run(&e->steps[e->next], e->config.store, NULL, 1));
    atomic_store(&e->helper.finished, true);
    rf_doorbell_ring(peers->bells[peers->rank]);
    return NULL;
}

static bool compute_on_helper(rf_executor *e)
{
    if (e->helper.state == RF_HELPER_NONE) {
        atomic_store(&e->helper.finished, false);
        rf_failure_keep(&e->failure, rf_thread_start(run_helper, e, &e->helper.thread));
        if (has_failed(e))
            return true;
        e->helper.state = RF_HELPER_STARTED;
    }
    if (!atomic_load(&e->helper.finished))
        return false;
    pthread_join(e->helper.thread, NULL);
    e->helper.state = RF_HELPER_NONE;
    rf_failure_keep(&e->failure, rf_failure_raise(&e->helper.failure));
    return true;
}

static bool compute(rf_executor *e, const rf_bound_instruction *step, int threads)
{
    if (step->sources && !has_failed(e) && e->arrival.state == RF_ARRIVAL_NONE)
        rf_failure_keep(&e->failure, rf_bound_fit(step));
    if (step->rendezvous) {
        if (!has_failed(e) && e->arrival.state == RF_ARRIVAL_NONE)
            rf_failure_keep(&e->failure, rf_bound_check_initialized(step));
        if (!rf_rendezvous_arrive(e->config.rendezvous_table, &e->arrival, e->config.client, step,
                                  &e->failure, e->config.store, threads))
            return false;
    } else if (has_failed(e) && e->helper.state == RF_HELPER_NONE) {
        return true;
    } else if (rf_node_is(step->instruction.node, RF_OP_BLOCKING)) {
        return compute_on_helper(e);
    } else {
        rf_status status = rf_bound_run(step, e->config.store, NULL, threads);
        if (status != RF_OK)
            rf_failure_keep(&e->failure, status);
    }
    if (e->config.kernels.check_numerics && !has_failed(e))
        rf_failure_keep(&e->failure, rf_bound_check_finite(step));
    return true;
}

static bool compute_with_loans(rf_executor *e, const rf_bound_instruction *step, int threads)
{
    for (const rf_borrowed_input *loan = step->loans; loan && e->helper.state == RF_HELPER_NONE;
         loan = loan->next)
        loan->input->data = loan->channel->received;
    if (!compute(e, step, threads))
        return false;
    for (const rf_borrowed_input *loan = step->loans; loan; loan = loan->next)
        if (loan->ends)
            rf_channel_release(e->config.network, loan->channel);
    return true;
}

static bool try_step(rf_executor *e, const rf_bound_instruction *step, int threads)
{
    switch (step->instruction.kind) {
    case RF_START:
        return step->gpu ? start_copy(e, step) : start_transfer(e, step);
    case RF_AWAIT:
        return step->gpu ? await_copy(e, step) : await_transfer(e, step);
    default:
        return (step->gpu && replay(e)) || compute_with_loans(e, step, threads);
    }
}

/* Records a step that is done, and whose last try began at `tried`. */
__attribute__((cold, noinline)) static void
trace_step(rf_executor *e, const rf_bound_instruction *step, double tried)
{
    const rf_node *node = step->instruction.node;
    rf_trace_event event = { e->first_tried, rf_now(), e->lane, .kind = RF_TRACE_OP };
    bool waited = e->first_tried < tried;
    e->first_tried = 0;
    if (step->channel) {
        const rf_channel_spec *spec = &step->channel->spec;
        bool starts = step->instruction.kind == RF_START;
        event.kind = !spec->sends ? RF_TRACE_RECV : starts ? RF_TRACE_SEND : RF_TRACE_WAIT;
        event.peer = spec->peer;
        event.tag = spec->tag;
        event.bytes = (int64_t)(starts ? bytes_to_start(step) : step->channel->bytes);
        if (starts != spec->sends && !waited)
            return; /* a Recv that was only posted, or a Send that was complete already */
        if (!spec->sends && waited) { /* apart, so that the arrow points to the arrival */
            rf_trace_add((rf_trace_event){ event.begin, tried, e->lane, .kind = RF_TRACE_WAIT },
                         node->name, node->def->name);
            event.begin = tried;
        }
    } else if (step->instruction.kind == RF_AWAIT) {
        if (!rf_node_leaves_gpu(node))
            return; /* only the GPU waits for an upload */
        event.kind = RF_TRACE_WAIT;
    } else if (step->rendezvous && waited) {
        event.kind = RF_TRACE_WAIT; /* the last to arrive did the work */
    }
    rf_trace_add(event, node->name, node->def->name);
}

static double trace_try(rf_executor *e)
{
    double now = rf_now();
    if (e->first_tried == 0)
        e->first_tried = now;
    return now;
}

bool rf_executor_advance(rf_executor *e, int threads, double deadline)
{
    const rf_peers *peers = rf_network_peers(e->config.network);
    size_t first = e->next;
    bool is_traced = e->lane.thread != RF_UNTRACED;
    bool polls = !peers->all[peers->rank].has_threads; /* no service thread moves the transfers */
    threads = RF_MIN(threads, e->config.threads);
    for (; e->next < e->n_steps; e->next++) {
        const rf_bound_instruction *step = &e->steps[e->next];
        if (deadline != RF_NEVER && !has_failed(e) && rf_now() > deadline)
            rf_failure_keep(&e->failure, rf_error(RF_ERR_TIMEOUT, "it had reached \"%s\"",
                                                  step->instruction.node->name));
        double tried = is_traced ? trace_try(e) : 0;
        if (!try_step(e, step, threads))
            break;
        if (is_traced)
            trace_step(e, step, tried);
        if (polls && step->instruction.kind == RF_COMPUTE)
            rf_network_poll(e->config.network);
    }
    if (e->gpus && rf_executor_is_done(e) && !has_failed(e))
        rf_failure_keep(&e->failure, rf_gpu_program_succeed(e->gpus));
    return e->next != first;
}

bool rf_executor_can_advance(const rf_executor *e)
{
    const rf_bound_instruction *step = &e->steps[e->next];
    if (rf_executor_awaits_gpu(e))
        return rf_gpu_program_is_over(step);
    return step->channel ? !rf_channel_is_busy(step->channel) : atomic_load(&e->helper.finished);
}
