/* Placing says where nodes should run. This settles where they do, now that their ops and shapes
 * are final. These give up their GPU:
 *
 *   - those with no kernel for it;
 *   - those whose value is known, and may decide a shape; and random initial values;
 *   - views, which go where the bytes are;
 *   - arithmetic on ids that starts on the host and is needed there, which would otherwise make a
 *     round trip that the host waits for. */
#include "compile/copy_ops.h"
#include "compile/passes.h"

typedef struct {
    int gpu;
    const rf_gpu_op *op;  /* if it has a kernel on that GPU */
    bool could_stay_home; /* the host has all that it needs, without a download */
} choice;

static bool makes_floats(const rf_node *node)
{
    for (size_t i = 0; i < node->n_out; i++)
        if (rf_dtype_in(node->out[i].dtype, RF_FLOATS | RF_COMPLEXES))
            return true;
    return false;
}

static int gpu_of_edge(const choice *of, rf_edge edge)
{
    const choice *c = &of[edge.node->id];
    return c->op && rf_gpu_op_writes_on_host(c->op, (size_t)edge.index) ? RF_HOST : c->gpu;
}

static bool is_at_home(const choice *of, rf_edge edge)
{
    return gpu_of_edge(of, edge) == RF_HOST || of[edge.node->id].could_stay_home;
}

static bool starts_at_home(const choice *of, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in && !rf_node_is(node, RF_OP_SHAPE_ONLY); i++)
        if (!is_at_home(of, node->in[i]))
            return false;
    return true;
}

/* Whether a user would want to know that the node runs on the host. Initial values, work on ids
 * and the plan's own nodes are meant to. */
static bool is_worth_naming(const choice *of, const rf_node *node)
{
    return !rf_node_is(node,
                       RF_OP_PLAN_ONLY | RF_OP_BLOCKING | RF_OP_SHAPE_ONLY | RF_OP_FOR_HOST) &&
           !node->marks.follows && (makes_floats(node) || !starts_at_home(of, node));
}

static rf_status name_host_op(rf_plan *plan, const rf_op_def *def)
{
    for (size_t i = 0; i < plan->host_ops.count; i++)
        if (plan->host_ops.at[i] == def)
            return RF_OK;
    return RF_PUSH(plan->host_ops, def) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status check_written_in_place(const choice *of, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        const rf_node *variable = node->in[i].node;
        if (rf_node_input_flags(node, i) & RF_INPUT_REF && of[variable->id].gpu != of[node->id].gpu)
            return rf_node_error(
                rf_error(RF_ERR_UNSUPPORTED,
                         "it cannot write \"%s\" on a GPU; place that variable on /cpu:0",
                         rf_shard_variable(variable)),
                node);
    }
    return RF_OK;
}

/* These must have the same bits whether or not their variable's server has a GPU. */
static bool makes_initial_values(const rf_node *node)
{
    return rf_attrs_find(node->attrs, RF_ROW_STRIDE_ATTR) ||
           (rf_node_is(node, RF_OP_RANDOM) && node->marks.follows);
}

static bool is_local_view(const rf_rewrite *rw, const rf_node *node)
{
    rf_roles roles = rw->target->roles;
    return rf_node_is(node, RF_OP_VIEW) &&
           rf_node_task(roles, node) == rf_node_task(roles, node->in[0].node);
}

static rf_status choose(const rf_rewrite *rw, rf_plan *plan, choice *of, const rf_node *node)
{
    choice *c = &of[node->id];
    c->gpu = rf_node_gpu(node);
    if (rf_node_is(node, RF_OP_VARIABLE))
        return RF_OK;
    if ((node->n_out && node->out[0].data) || makes_initial_values(node)) {
        c->gpu = RF_HOST;
    } else if (is_local_view(rw, node)) {
        c->gpu = gpu_of_edge(of, node->in[0]);
    } else if (c->gpu != RF_HOST && !rf_node_is(node, RF_OP_VIEW)) {
        c->op = rf_gpu_op_of(node);
        c->gpu = c->op ? c->gpu : RF_HOST;
        if (!c->op && node->def->compute && is_worth_naming(of, node))
            RF_TRY(name_host_op(plan, node->def));
    }
    c->could_stay_home = !rf_op_def_has_effect(node->def) && !rf_node_is(node, RF_OP_JOINT) &&
                         !makes_floats(node) && starts_at_home(of, node);
    return check_written_in_place(of, node);
}

/* From the last reader back, so that a whole chain comes home. */
static void bring_ids_home(const rf_graph *g, choice *of)
{
    for (size_t id = g->nodes.count; id-- > 0;) {
        const rf_node *reader = g->nodes.at[id];
        const choice *c = &of[id];
        if (reader->def == &rf_op_fetch || rf_node_is(reader, RF_OP_SHAPE_ONLY))
            continue;
        for (size_t i = 0; i < reader->n_in; i++) {
            choice *input = &of[reader->in[i].node->id];
            bool on_host =
                c->gpu == RF_HOST || (c->op && rf_gpu_op_reads_on_host(c->op, reader, i));
            if (on_host && input->could_stay_home)
                *input = (choice){ RF_HOST, NULL, true };
        }
    }
}

rf_status rf_settle_devices(rf_rewrite *rw, const void *context)
{
    const rf_graph *g = rw->from;
    choice *of = rf_pool_alloc(&rw->pool, g->nodes.count, sizeof *of);
    if (!of)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < g->nodes.count; id++)
        RF_TRY(choose(rw, ((const rf_pass_context *)context)->plan, of, g->nodes.at[id]));
    bring_ids_home(g, of);

    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (is_local_view(rw, node) && of[id].gpu != RF_HOST)
            of[id].gpu = gpu_of_edge(of, node->in[0]); /* which may have come home */
        rf_node_spec spec;
        RF_TRY(rf_rewrite_spec(rw, node, &spec, NULL));
        spec.device = rf_device_on(spec.device, of[id].gpu);
        RF_TRY(rf_rewrite_replace(rw, node, &spec));
    }
    return RF_OK;
}
