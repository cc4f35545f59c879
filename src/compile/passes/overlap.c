/* Reorders one task's nodes so that its GPUs never wait for its host without need:
 *
 *   - Light work that needs nothing from a GPU or another task moves to the start, with its
 *     uploads. The kernels then follow each other unbroken, and can be replayed as one graph.
 *   - Host work that needs a download is put off while there are kernels to queue. So the whole
 *     backward pass is queued before the host waits to send the first gradient.
 *
 * The host's effects keep their order, and so do each GPU's. Nothing is put off past a node that
 * waits for another task, so plan.h's proof against deadlock holds. */
#include "compile/copy_ops.h"
#include "compile/passes.h"

#define MOST_LIGHT_BYTES 4096

typedef enum {
    IN_TURN,
    EARLY,
    PUT_OFF, /* and not yet added */
} timing;

typedef struct {
    rf_rewrite *rw;
    timing *of; /* by old node */
    rf_node_list put_off;
    bool only_sends_are_put_off;
    size_t downloading; /* bytes, since the last time that nothing was put off */
} scheduler;

/* Its inputs of both kinds. */
static size_t count_predecessors(const rf_node *node)
{
    return node->n_in + node->after.count;
}

static const rf_node *predecessor(const rf_node *node, size_t i)
{
    return i < node->n_in ? node->in[i].node : node->after.at[i - node->n_in];
}

static bool waits_for_another_task(const scheduler *s, const rf_node *node)
{
    for (size_t i = 0; i < count_predecessors(node); i++)
        if (predecessor(node, i)->def == &rf_op_recv)
            return true;
    return rf_node_is_rendezvous(node, s->rw->target->roles) || rf_node_is(node, RF_OP_BLOCKING);
}

static bool reads_host_variable(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (node->in[i].node->def == &rf_op_shard &&
            (rf_node_gpu(node->in[i].node) == RF_HOST || rf_node_is(node, RF_OP_PROBES)))
            return true;
    return false;
}

static bool is_pure(const rf_node *node)
{
    return !rf_op_def_has_effect(node->def) && !rf_node_is(node, RF_OP_JOINT | RF_OP_BLOCKING);
}

/* ---- Moving up ---- */

/* Ids count as light whatever their number. */
static bool is_light(const rf_node *node)
{
    for (size_t i = 0; node->def->compute && i < node->n_out; i++)
        if (rf_dtype_in(node->out[i].dtype, RF_FLOATS | RF_COMPLEXES) &&
            rf_tensor_bytes(&node->out[i]) > MOST_LIGHT_BYTES)
            return false;
    return true;
}

static bool can_be_early(const scheduler *s, const rf_node *node, bool variables_may_differ)
{
    if (node->after.count || (variables_may_differ && reads_host_variable(node)))
        return false;
    for (size_t i = 0; i < node->n_in; i++)
        if (s->of[node->in[i].node->id] != EARLY)
            return false;
    if (rf_node_is(node, RF_OP_CONSTANT | RF_OP_VARIABLE | RF_OP_FED) || node->def == &rf_op_upload)
        return true;
    return rf_node_gpu(node) == RF_HOST && is_pure(node) && is_light(node);
}

/* Past a write on the host, or what may let another worker write, variables are read in turn. */
static rf_status add_early_nodes(scheduler *s)
{
    const rf_graph *g = s->rw->from;
    bool variables_may_differ = false;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (can_be_early(s, node, variables_may_differ)) {
            s->of[id] = EARLY;
            RF_TRY(rf_rewrite_copy(s->rw, node));
        }
        variables_may_differ |=
            (rf_op_def_writes(node->def) && rf_node_gpu(node) == RF_HOST) ||
            (rf_op_def_writes(node->def) && rf_node_is(node, RF_OP_INITIALIZES)) ||
            waits_for_another_task(s, node);
    }
    return RF_OK;
}

/* ---- Putting off ---- */

static rf_status catch_up(scheduler *s)
{
    for (size_t i = 0; i < s->put_off.count; i++) {
        s->of[s->put_off.at[i]->id] = IN_TURN;
        RF_TRY(rf_rewrite_copy(s->rw, s->put_off.at[i]));
    }
    s->put_off.count = s->downloading = 0;
    s->only_sends_are_put_off = true;
    return RF_OK;
}

static bool follows_late_work(const scheduler *s, const rf_node *node)
{
    for (size_t i = 0; i < count_predecessors(node); i++)
        if (s->of[predecessor(node, i)->id] == PUT_OFF || rf_node_leaves_gpu(predecessor(node, i)))
            return true;
    return s->put_off.count && reads_host_variable(node);
}

static rf_status add_in_turn_or_later(scheduler *s, rf_node *node)
{
    bool is_late = follows_late_work(s, node), waits = waits_for_another_task(s, node);
    if (rf_node_gpu(node) == RF_HOST && !waits && node->def != &rf_op_recv &&
        (is_late || (s->put_off.count && !is_pure(node)))) {
        s->of[node->id] = PUT_OFF;
        s->put_off.at[s->put_off.count++] = node;
        s->only_sends_are_put_off &= node->def == &rf_op_send;
        return RF_OK;
    }
    /* An update must not overtake a node that may fail. */
    if (is_late || waits || (rf_op_def_writes(node->def) && !s->only_sends_are_put_off) ||
        s->downloading > RF_MOST_STAGED_BYTES)
        RF_TRY(catch_up(s));
    if (node->def == &rf_op_download)
        s->downloading += rf_tensor_bytes(node->out);
    return rf_rewrite_copy(s->rw, node);
}

rf_status rf_overlap_host_work(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    scheduler s = {
        .rw = rw,
        .of = rf_pool_alloc(&rw->pool, count, sizeof(timing)),
        .put_off.at = rf_pool_alloc(&rw->pool, count, sizeof(rf_node *)),
        .only_sends_are_put_off = true,
    };
    if (!s.of || !s.put_off.at)
        return RF_ERR_MEMORY;
    RF_TRY(add_early_nodes(&s));
    for (size_t id = 0; id < count; id++)
        if (s.of[id] != EARLY)
            RF_TRY(add_in_turn_or_later(&s, rw->from->nodes.at[id]));
    return catch_up(&s);
}
