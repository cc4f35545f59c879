#include "import/tensorflow/control/array_flows.h"

#include <string.h>

#include "base/spelling.h"

#define REMEDY "; always go on with the array that a write returns"

static bool is_write(const rf_file_node *node)
{
    return node->n_in == 4 && rf_word_in(node->op, "TensorArrayWriteV3 TensorArrayScatterV3");
}

static bool passes_on(const rf_file_node *node)
{
    return node->n_in &&
           rf_word_in(node->op, "Identity StopGradient Switch Enter Exit NextIteration");
}

/* The node that made the handle. Only a loop's Merge can close a cycle of these. */
static const rf_file_node *array_of(const rf_file_node *user)
{
    const rf_file_node *node = user->in[0].node;
    while (passes_on(node) && strcmp(node->op, "NextIteration") != 0)
        node = node->in[0].node;
    return node;
}

typedef struct {
    bool *is_reached;
    const rf_file_node **pending;
    size_t count;
} search;

static void reach(search *s, const rf_file_node *node)
{
    if (!s->is_reached[node->id])
        s->pending[s->count++] = node;
    s->is_reached[node->id] = true;
}

/* By node: whether the read waits for it, or else whether its flow passes through it. */
static bool *find_earlier(rf_pending_node *p, bool by_flow)
{
    size_t n_nodes = p->im->file->n_nodes;
    search s = { rf_pool_alloc(&p->pool, n_nodes, sizeof(bool)),
                 rf_pool_alloc(&p->pool, n_nodes, sizeof(void *)), 0 };
    if (!s.is_reached || !s.pending)
        return NULL;
    reach(&s, by_flow ? p->from->in[2].node : p->from);
    while (s.count) {
        const rf_file_node *node = s.pending[--s.count];
        bool is_merge = node->translation->lowering == RF_LOWER_MERGE;
        for (size_t i = 0; i < (by_flow ? node->n_in : node->n_edges); i++)
            if (!by_flow || is_merge || (is_write(node) ? i == 3 : i == 0 && passes_on(node)))
                reach(&s, node->in[i].node);
    }
    return s.is_reached;
}

/* The input of a loop's Merge that comes from outside; NULL for any other node. */
static const rf_file_node *enter_of(const rf_file_node *merge)
{
    for (size_t i = 0; merge->translation->lowering == RF_LOWER_MERGE && i < merge->n_in; i++)
        if (merge->in[i].node->translation->lowering == RF_LOWER_ENTER)
            return merge->in[i].node;
    return NULL;
}

/* The flow from which a branch of a tf.cond has made its own. */
static const rf_file_node *start_of(const rf_file_node *flow)
{
    for (int depth = 1; depth || (strcmp(flow->op, "Identity") == 0 && flow->n_in);) {
        bool is_merge = flow->translation->lowering == RF_LOWER_MERGE && flow->n_in;
        if (strcmp(flow->op, "NextIteration") == 0 ||
            !(is_merge || is_write(flow) || passes_on(flow)))
            break;
        depth += is_merge && !enter_of(flow);
        depth -= flow->translation->lowering == RF_LOWER_SWITCH && flow->n_in == 2 &&
                 strcmp(flow->in[1].node->op, "LoopCond") != 0;
        flow = enter_of(flow) ? enter_of(flow) : flow->in[is_write(flow) ? 3 : 0].node;
    }
    return flow;
}

static bool joins_other_flows(const rf_file_node *node)
{
    for (size_t i = 1; node->translation->lowering == RF_LOWER_MERGE && i < node->n_in; i++)
        if (!enter_of(node) && start_of(node->in[i].node) != start_of(node->in[0].node))
            return true;
    return false;
}

static rf_status check_read(rf_pending_node *p)
{
    const bool *is_awaited = find_earlier(p, false), *is_in_flow = find_earlier(p, true);
    if (!is_awaited || !is_in_flow)
        return RF_ERR_MEMORY;
    const rf_file_node *array = array_of(p->from);
    for (size_t id = 0; id < p->im->file->n_nodes; id++) {
        const rf_file_node *node = &p->im->file->nodes[id];
        if (is_awaited[id] && !is_in_flow[id] && is_write(node) && array_of(node) == array &&
            p->im->of[id].state != RF_IMPORT_UNTAKEN)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "it waits for \"%s\", which writes to the same TensorArray, but takes "
                            "an older flow" REMEDY,
                            node->name);
        if (is_in_flow[id] && joins_other_flows(node))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "a branch of \"%s\" takes an older flow of its TensorArray" REMEDY,
                            node->name);
    }
    return RF_OK;
}

rf_status rf_array_check_use(rf_pending_node *p)
{
    if (is_write(p->from) && strcmp(array_of(p->from)->op, "TensorArrayV3") != 0)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "it writes to a TensorArray of version 1 from outside its function");
    return rf_word_in(p->from->op, "TensorArrayReadV3 TensorArrayGatherV3") ? check_read(p) : RF_OK;
}
