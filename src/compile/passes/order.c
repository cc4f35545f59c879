/* Nodes run in the order they were built, except that work beside a variable moves up to where its
 * inputs are ready. So a gradient is sent and applied while the backward pass goes on,
 * and all lookups ask for their rows before any waits for them. Work on rows by id takes with it
 * the light nodes that it waits for, such as a cast or a reshape.
 *
 * The order is taken over the whole graph, not over what one run needs. Workers that fetch
 * different things, or feed different shapes, then still reach their joint nodes in the same order.
 */
#include "compile/passes.h"
#include "ops/array/gather.h"

typedef struct {
    int32_t turn;     /* 1 + the id of the last node that it waits for, or of itself */
    int32_t earliest; /* the turn that it may be moved up to */
    rf_node *node;
} entry;

/* The turns of the latest accesses to a variable. */
typedef struct {
    int32_t written, used;
} history;

static bool works_on_rows(const rf_node *node)
{
    return rf_node_is_lookup(node) || rf_node_sums_by_id(node) || rf_op_def_takes_ids(node->def);
}

/* Between hosts, small gradients wait until all exist, and then share a message. */
static bool awaits_bundle(const rf_target *target, const rf_node *node)
{
    const rf_node *variable = node->colocate;
    return target->fabric.spans_hosts && rf_node_is(node, RF_OP_JOINT | RF_OP_EARLY) &&
           rf_node_is(node, RF_OP_ELEMENTWISE) && variable &&
           rf_node_is(variable, RF_OP_VARIABLE) &&
           rf_tensor_bytes(variable->out) <= RF_SMALL_TENSOR_BYTES;
}

static bool runs_early(const rf_target *target, const rf_node *node)
{
    if (awaits_bundle(target, node))
        return false;
    if (rf_node_is(node, RF_OP_VARIABLE | RF_OP_CONSTANT | RF_OP_FED | RF_OP_EARLY) ||
        rf_op_def_writes(node->def) || works_on_rows(node))
        return true;
    return node->colocate && rf_node_is(node->colocate, RF_OP_VARIABLE);
}

/* A pass over its inputs at most, with a result that does not depend on its place in the order. */
static bool is_light(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_is(node->in[i].node, RF_OP_VARIABLE))
            return false;
    return rf_node_is(node, RF_OP_VIEW | RF_OP_SHAPE_ONLY | RF_OP_ELEMENTWISE | RF_OP_ANY_LENGTH) &&
           !rf_node_is(node, RF_OP_JOINT) && !rf_op_def_has_effect(node->def) && !node->after.count;
}

/* When the node's inputs are ready, if it `hurries` the light ones or not. */
static int32_t ready_at(const rf_node *node, bool hurries, const entry *entries,
                        const history *histories)
{
    int32_t turn = 0;
    for (size_t i = 0; i < node->after.count; i++)
        turn = RF_MAX(turn, entries[node->after.at[i]->id].turn);
    for (size_t i = 0; i < node->n_in; i++) {
        int32_t id = node->in[i].node->id;
        bool writes = rf_node_input_flags(node, i) & RF_INPUT_REF;
        turn = RF_MAX(turn, hurries ? entries[id].earliest : entries[id].turn);
        turn = RF_MAX(turn, writes ? histories[id].used : histories[id].written);
    }
    return turn;
}

static entry entry_of(const rf_target *target, rf_node *node, const entry *entries,
                      const history *histories)
{
    int32_t turn = runs_early(target, node)
                       ? ready_at(node, works_on_rows(node), entries, histories)
                       : node->id + 1;
    return (entry){ turn, is_light(node) ? ready_at(node, true, entries, histories) : turn, node };
}

/* Moves light nodes up to their first reader. No other node's turn depends on this, so the order of
 * all others holds when the graph grows. */
static void hurry_inputs(entry *entries, size_t count)
{
    for (size_t n = count; n-- > 0;) {
        for (size_t i = 0; i < entries[n].node->n_in; i++) {
            entry *input = &entries[entries[n].node->in[i].node->id];
            input->turn = RF_MIN(input->turn, entries[n].turn);
        }
    }
}

static int compare(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return a->turn != b->turn ? a->turn - b->turn : a->node->id - b->node->id;
}

rf_status rf_order(const rf_graph *g, const rf_target *target, rf_pool *pool, rf_node ***out)
{
    size_t count = g->nodes.count;
    entry *entries = rf_pool_alloc(pool, count, sizeof *entries);
    history *histories = rf_pool_alloc(pool, count, sizeof *histories);
    rf_node **order = rf_pool_alloc(pool, count, sizeof(rf_node *));
    if (!entries || !histories || !order)
        return RF_ERR_MEMORY;

    for (size_t n = 0; n < count; n++) {
        rf_node *node = g->nodes.at[n];
        entries[n] = entry_of(target, node, entries, histories);
        int32_t turn = entries[n].turn;
        bool reads = !rf_node_is(node, RF_OP_SHAPE_ONLY) || rf_node_is(node, RF_OP_PROBES);
        for (size_t i = 0; i < node->n_in && reads; i++) {
            history *past = &histories[node->in[i].node->id];
            past->used = RF_MAX(past->used, turn);
            if (rf_node_input_flags(node, i) & RF_INPUT_REF)
                past->written = turn;
        }
    }
    hurry_inputs(entries, count);
    qsort(entries, count, sizeof *entries, compare);
    for (size_t n = 0; n < count; n++)
        order[n] = entries[n].node;
    *out = order;
    return RF_OK;
}
