/* Scalars and control edges that join one server to many others go by way of the client.
 *
 * A server runs a partition for every worker. So one that tells all others the learning rate, or
 * waits for their updates before it counts the step, would have workers x servers messages in each
 * step. The client talks to every server anyway, and has only its own to pass on. */
#include <string.h>

#include "compile/passes.h"
#include "ops/basic.h"

/* A scalar of one server; of a variable, between two writes. */
typedef struct {
    int servers; /* others that read it */
    rf_edge on_client;
} scalar;

typedef struct {
    rf_rewrite *rw;
    scalar ***inputs; /* by old node and input; NULL for what is no such thing */
    rf_map records;
    const rf_node **last_awaiter; /* by task: the latest node that was found to wait for it */
    rf_node_list awaited;         /* the control inputs that `signal` stands for */
    rf_node *signal;
} rerouter;

static rf_device client_device(const rerouter *r)
{
    return rf_task_device(r->rw->target->roles, r->rw->target->client);
}

static int task_of(const rerouter *r, const rf_node *node)
{
    return rf_node_task(r->rw->target->roles, node);
}

static bool crosses_servers(const rerouter *r, const rf_node *from, const rf_node *to)
{
    return rf_device_in_job(&from->device, RF_JOB_PS) && rf_device_in_job(&to->device, RF_JOB_PS) &&
           task_of(r, from) != task_of(r, to) && !rf_node_is_free_constant(from);
}

/* ---- Finding ---- */

static int32_t *last_write_to(rerouter *r, const rf_node *shard)
{
    const char *key = rf_pool_format(&r->rw->pool, "written %s", rf_shard_variable(shard));
    return rf_map_record(&r->records, &r->rw->pool, key, sizeof(int32_t));
}

static rf_status note_reader(rerouter *r, rf_edge edge, int task, scalar **out)
{
    rf_pool *pool = &r->rw->pool;
    const char *key = rf_pool_format(pool, "edge %d %d", edge.node->id, edge.index);
    if (edge.node->def == &rf_op_shard) {
        const int32_t *write = last_write_to(r, edge.node);
        key = write ? rf_pool_format(pool, "value %d %s", *write, rf_shard_variable(edge.node))
                    : NULL;
    }
    *out = rf_map_record(&r->records, pool, key, sizeof **out);
    if (!*out)
        return RF_ERR_MEMORY;
    key = rf_pool_format(pool, "reader %d %s", task, key);
    bool *is_counted = rf_map_record(&r->records, pool, key, sizeof *is_counted);
    if (!is_counted)
        return RF_ERR_MEMORY;
    (*out)->servers += !*is_counted;
    *is_counted = true;
    return RF_OK;
}

static rf_status note_node(rerouter *r, const rf_node *node)
{
    scalar **inputs = r->inputs[node->id] =
        rf_pool_alloc(&r->rw->pool, node->n_in, sizeof(scalar *));
    if (!inputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < node->n_in; i++) {
        const rf_node *input = node->in[i].node;
        if (rf_edge_tensor(node->in[i])->shape.rank)
            continue;
        if (input->def == &rf_op_shard && rf_node_input_flags(node, i) & RF_INPUT_REF) {
            int32_t *write = last_write_to(r, input);
            if (!write)
                return RF_ERR_MEMORY;
            *write = node->id;
        } else if (crosses_servers(r, input, node)) {
            RF_TRY(note_reader(r, node->in[i], task_of(r, node), &inputs[i]));
        }
    }
    return RF_OK;
}

/* ---- Rewriting ---- */

static bool awaits_many_servers(rerouter *r, const rf_node *node)
{
    int senders = 0;
    for (size_t i = 0; i < node->after.count; i++) {
        if (!crosses_servers(r, node->after.at[i], node))
            continue;
        const rf_node **last = &r->last_awaiter[task_of(r, node->after.at[i])];
        senders += *last != node;
        *last = node;
    }
    return senders > RF_MOST_DIRECT_PEERS;
}

/* The nodes that end a step all wait for the same updates, and so share one signal. */
static rf_status await_through_client(rerouter *r, rf_node_spec *spec)
{
    rf_node_list after = spec->after;
    if (!r->signal || after.count != r->awaited.count ||
        memcmp(after.at, r->awaited.at, after.count * sizeof(rf_node *)) != 0) {
        rf_node_spec group = { .def = &rf_op_no_op, .device = client_device(r), .after = after };
        rf_edge added;
        RF_TRY(rf_rewrite_add(r->rw, spec->name, "signal", group, &added));
        r->signal = added.node;
        r->awaited = after;
    }
    spec->after = (rf_node_list){ &r->signal, 1 };
    return RF_OK;
}

static rf_status add_node(rerouter *r, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(r->rw, old, &spec, &in));
    if (awaits_many_servers(r, old))
        RF_TRY(await_through_client(r, &spec));
    for (size_t i = 0; i < old->n_in; i++) {
        scalar *s = r->inputs[old->id][i];
        if (!s || s->servers <= RF_MOST_DIRECT_PEERS)
            continue;
        rf_node_spec copy = {
            .def = &rf_op_identity, .device = client_device(r), .in = &in[i], .n_in = 1
        };
        if (!s->on_client.node)
            RF_TRY(rf_rewrite_add(r->rw, in[i].node->name, "fan_out", copy, &s->on_client));
        in[i] = s->on_client;
    }
    return rf_rewrite_replace(r->rw, old, &spec);
}

rf_status rf_fan_out_through_client(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count, tasks = (size_t)rf_roles_tasks(rw->target->roles);
    rerouter r = {
        .rw = rw,
        .inputs = rf_pool_alloc(&rw->pool, count, sizeof(scalar **)),
        .last_awaiter = rf_pool_alloc(&rw->pool, tasks, sizeof(rf_node *)),
    };
    rf_status status = r.inputs && r.last_awaiter ? RF_OK : RF_ERR_MEMORY;
    for (size_t id = 0; status == RF_OK && id < count; id++)
        status = note_node(&r, rw->from->nodes.at[id]);
    rf_map_release(&r.records, NULL);
    for (size_t id = 0; status == RF_OK && id < count; id++)
        status = add_node(&r, rw->from->nodes.at[id]);
    return status;
}
