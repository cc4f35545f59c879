/* Cuts a placed graph into one per task, with a Send and a Recv for each edge between tasks.
 *
 * Within a task the order does the work of control edges. Between tasks, any transfer also proves
 * that its sender has run everything before it, so most control edges need none of their own. */
#include "compile/copy_ops.h"
#include "compile/passes.h"
#include "ops/basic.h"

#define AT_START (-1)

typedef struct transfer {
    rf_edge source; /* of the whole graph; index RF_WHOLE_NODE for a control edge */
    int from, to;
    int32_t anchor;    /* both ends stand right after this node */
    bool is_copied;    /* for a joint reader, which may run as late as the update that it feeds */
    bool is_direct;    /* from GPU to GPU: only a reference to the tensor is sent */
    bool is_for_group; /* see rf_transfer_attrs */
    rf_edge received;
    struct transfer *next; /* with the same anchor */
} transfer;

typedef struct {
    transfer **inputs; /* by input; NULL where none is needed */
    transfer **controls;
    size_t n_controls;
    transfer *first_after, *last_after;
    rf_node *copy;
} entry;

typedef struct {
    int32_t last_write; /* its id plus one, so that 0 means none */
    bool written_jointly;
} shard_facts;

typedef struct {
    const rf_graph *g;
    const rf_target *target;
    rf_plan *plan;
    rf_pool pool;
    entry *entries;    /* by node id, from AT_START */
    rf_graph **graphs; /* by task */
    rf_map records;    /* see record() */
    int32_t opening;   /* the last node that opens the run, or AT_START */
} partitioner;

static void *record(partitioner *p, const char *key, size_t size)
{
    return rf_map_record(&p->records, &p->pool, key, size);
}

static int task_of(const partitioner *p, const rf_node *node)
{
    return rf_node_task(p->target->roles, node);
}

static shard_facts *facts_of(partitioner *p, const rf_node *shard)
{
    const char *key =
        rf_pool_format(&p->pool, "shard %d %s", task_of(p, shard), rf_shard_variable(shard));
    return record(p, key, sizeof(shard_facts));
}

/* ---- Finding the transfers ---- */

/* One more than the last node of `from` that `to` knows to have run. */
static int32_t *known_by(partitioner *p, int from, int to)
{
    return record(p, rf_pool_format(&p->pool, "known %d %d", from, to), sizeof(int32_t));
}

static bool can_go_directly(const partitioner *p, const rf_node *reader, size_t input)
{
    const rf_target *target = p->target;
    rf_edge source = reader->in[input];
    if (rf_edge_gpu(source) != 0 || rf_input_gpu(reader, input) != 0 || rf_edge_varies(source) ||
        rf_node_is(reader, RF_OP_SHAPE_ONLY) || !rf_tensor_bytes(rf_edge_tensor(source)))
        return false;
    int from = rf_roles_rank_of(target->roles, task_of(p, source.node));
    int to = rf_roles_rank_of(target->roles, task_of(p, reader));
    return from == to || (target->gpu_groups && target->gpu_groups[from] == target->gpu_groups[to]);
}

static rf_status need_transfer(partitioner *p, rf_edge source, int32_t anchor, int to,
                               bool is_direct, transfer **out)
{
    int from = task_of(p, source.node);
    const char *key = rf_pool_format(&p->pool, "edge %d %d %d %d %d", source.node->id, source.index,
                                     anchor, to, is_direct);
    transfer *t = record(p, key, sizeof *t);
    int32_t *known = known_by(p, from, to);
    if (!t || !known)
        return RF_ERR_MEMORY;
    if (!t->source.node) {
        *t = (transfer){
            .source = source, .from = from, .to = to, .anchor = anchor, .is_direct = is_direct
        };
        entry *e = &p->entries[anchor];
        bool goes_first = !e->last_after || source.node->marks.opens_run;
        transfer **link = goes_first ? &e->first_after : &e->last_after->next;
        t->next = *link;
        *link = t;
        if (!t->next)
            e->last_after = t;
    }
    *known = RF_MAX(*known, anchor + 1);
    *out = t;
    return RF_OK;
}

static rf_status find_inputs(partitioner *p, const rf_node *node, entry *e)
{
    int task = task_of(p, node);
    e->inputs = rf_pool_alloc(&p->pool, node->n_in, sizeof(transfer *));
    if (!e->inputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < node->n_in; i++) {
        const rf_node *input = node->in[i].node;
        int32_t anchor = input->id;
        if (input->def == &rf_op_shard) {
            shard_facts *facts = facts_of(p, input);
            if (!facts)
                return RF_ERR_MEMORY;
            anchor = RF_MAX(facts->last_write - 1, p->opening);
            /* A quorum may leave a worker behind that is still reading. */
            bool is_joint = rf_node_has(node, RF_ONCE_ATTR) && !rf_node_has(node, RF_QUORUM_ATTR);
            if (rf_node_input_flags(node, i) & RF_INPUT_REF)
                *facts = (shard_facts){ node->id + 1, facts->written_jointly || is_joint };
        }
        if (task_of(p, input) != task && !rf_node_is_free_constant(input))
            RF_TRY(need_transfer(p, node->in[i], anchor, task, can_go_directly(p, node, i),
                                 &e->inputs[i]));
        if (e->inputs[i] && rf_node_is(node, RF_OP_JOINT))
            e->inputs[i]->is_copied = true;
        if (e->inputs[i] && node->marks.reads_for_group)
            e->inputs[i]->is_for_group = true;
    }
    if (node->marks.opens_run)
        p->opening = node->id;
    return RF_OK;
}

static int latest_first(const void *left, const void *right)
{
    return (*(rf_node *const *)right)->id - (*(rf_node *const *)left)->id;
}

static rf_status find_controls(partitioner *p, const rf_node *node, entry *e)
{
    int task = task_of(p, node);
    size_t count = node->after.count;
    rf_node **controls = rf_pool_copy(&p->pool, node->after.at, count, sizeof(rf_node *));
    e->controls = rf_pool_alloc(&p->pool, count, sizeof(transfer *));
    if (!controls || !e->controls)
        return RF_ERR_MEMORY;
    qsort(controls, count, sizeof(rf_node *), latest_first);
    for (size_t i = 0; i < count; i++) {
        int from = task_of(p, controls[i]);
        const int32_t *known = known_by(p, from, task);
        if (!known)
            return RF_ERR_MEMORY;
        if (from != task && *known <= controls[i]->id)
            RF_TRY(need_transfer(p, (rf_edge){ controls[i], RF_WHOLE_NODE }, controls[i]->id, task,
                                 false, &e->controls[e->n_controls++]));
    }
    return RF_OK;
}

/* ---- Building the graphs ---- */

static rf_status next_tag(partitioner *p, int from, int to, int *tag)
{
    rf_roles roles = p->target->roles;
    const char *key = rf_pool_format(&p->pool, "tags %d %d", rf_roles_rank_of(roles, from),
                                     rf_roles_rank_of(roles, to));
    int *used = record(p, key, sizeof *used);
    if (!used)
        return RF_ERR_MEMORY;
    *tag = (*used)++;
    p->plan->n_tags = RF_MAX(p->plan->n_tags, *used);
    return RF_OK;
}

static rf_status open_task(partitioner *p, int task)
{
    if (p->graphs[task])
        return RF_OK;
    rf_partition part = { .task = task };
    if (task != p->target->client) {
        RF_TRY(next_tag(p, p->target->client, task, &part.go_tag));
        RF_TRY(next_tag(p, task, p->target->client, &part.done_tag));
    }
    RF_TRY(rf_graph_create(&part.graph));
    if (!RF_PUSH(p->plan->parts, part)) {
        rf_graph_destroy(part.graph);
        return RF_ERR_MEMORY;
    }
    p->graphs[task] = part.graph;
    return RF_OK;
}

/* Of the spec's device, only the GPU counts. */
static rf_status add(partitioner *p, int task, rf_node_spec spec, rf_node **out)
{
    if (!spec.name)
        return RF_ERR_MEMORY;
    RF_TRY(open_task(p, task));
    spec.device = rf_site_device(p->target->roles, (rf_site){ task, rf_device_gpu(&spec.device) });
    spec.marks.origin = spec.marks.follows = NULL; /* a plan may outlive the user's graph */
    spec.marks.cuts = NULL;
    return rf_node_add(p->graphs[task], &spec, out);
}

/* Shards and free constants do no work, so each task gets those that it uses, when it does. */
static bool is_added_on_demand(const rf_node *node)
{
    return node->def == &rf_op_shard || rf_node_is_free_constant(node);
}

static rf_status local_edge(partitioner *p, rf_edge edge, int task, rf_edge *out)
{
    const rf_node *node = edge.node;
    *out = (rf_edge){ p->entries[node->id].copy, edge.index };
    if (!is_added_on_demand(node))
        return RF_OK;
    out->node = p->graphs[task] ? rf_map_get(&p->graphs[task]->by_name, node->name) : NULL;
    if (out->node)
        return RF_OK;
    return add(p, task,
               (rf_node_spec){ node->def, node->name, node->device, .attrs = node->attrs,
                               .marks = node->marks },
               &out->node);
}

/* A shard is sent from where it lives only if no other worker can write it meanwhile. Otherwise a
 * copy goes, so that a slow or paused reader holds up nobody. From a GPU, that is so anyway. */
static rf_status sendable_edge(partitioner *p, const transfer *t, rf_edge *out)
{
    const rf_node *source = t->source.node;
    RF_TRY(local_edge(p, t->source, t->from, out));
    if (source->def != &rf_op_shard || rf_node_gpu(source) != RF_HOST ||
        (p->target->roles.workers == 1 && !t->is_copied))
        return RF_OK;
    const shard_facts *facts = facts_of(p, source);
    if (!facts || (facts->written_jointly && !t->is_copied))
        return facts ? RF_OK : RF_ERR_MEMORY;
    rf_edge shard = *out;
    const char *name = rf_pool_format(&p->pool, "%s@copy", source->name);
    return add(p, t->from,
               (rf_node_spec){ .def = &rf_op_identity, .name = name, .in = &shard, .n_in = 1 },
               &out->node);
}

/* Replaces *edge by its export on the sender's task, or by its import on the receiver's. */
static rf_status add_direct_end(partitioner *p, const transfer *t, bool sends, rf_edge *edge)
{
    const rf_tensor *tensor = rf_edge_tensor(t->source);
    const rf_edge input = *edge;
    const rf_attr *like =
        RF_ATTRS(RF_ATTR_TYPE("dtype", tensor->dtype), RF_ATTR_SHAPE("shape", tensor->shape));
    rf_node_spec spec = {
        .def = sends ? &rf_op_export : &rf_op_import,
        .name =
            rf_pool_format(&p->pool, "%s@%s", t->source.node->name, sends ? "export" : "import"),
        .device = t->source.node->device,
        .in = &input,
        .n_in = 1,
        .attrs = sends ? NULL : like,
    };
    edge->index = 0;
    return add(p, sends ? t->from : t->to, spec, &edge->node);
}

static rf_status add_transfer(partitioner *p, transfer *t)
{
    bool has_data = t->source.index != RF_WHOLE_NODE;
    const char *name = t->source.node->name;
    int tag;
    rf_edge sent = { 0 };
    rf_node *send;
    RF_TRY(next_tag(p, t->from, t->to, &tag));
    if (has_data)
        RF_TRY(sendable_edge(p, t, &sent));
    if (t->is_direct)
        RF_TRY(add_direct_end(p, t, true, &sent));
    rf_node_spec spec = {
        .def = &rf_op_send,
        .name = rf_pool_format(&p->pool, "%s@send", name),
        .in = &sent,
        .n_in = has_data,
        .attrs = RF_ATTRS(RF_ATTR_INT("peer", t->to), RF_ATTR_INT("tag", tag),
                          RF_ATTR_BOOL("is_for_group", t->is_for_group)),
        .marks.is_muted = t->is_for_group && rf_target_host(p->target, t->to) != p->target->client,
    };
    RF_TRY(add(p, t->from, spec, &send));

    rf_tensor like = has_data ? *rf_edge_tensor(sent) : (rf_tensor){ RF_BOOL, RF_SHAPE(0), 0 };
    const rf_attr *bound = RF_ATTRS(
        RF_ATTR_SHAPE("shape", rf_shape_with_rows(like.shape, RF_UNKNOWN)),
        RF_ATTR_INT("most_rows", rf_shape_rows(like.shape)), RF_ATTR_BOOL(RF_BOUNDED_ATTR, true));
    spec = (rf_node_spec){
        .def = &rf_op_recv,
        .name = rf_pool_format(&p->pool, "%s@recv", name),
        .attrs = RF_ATTRS(RF_ATTR_INT("peer", t->from), RF_ATTR_INT("tag", tag),
                          RF_ATTR_TYPE("dtype", like.dtype), RF_ATTR_SHAPE("shape", like.shape)),
        .overrides = has_data && rf_edge_varies(t->source) ? bound : NULL,
    };
    return add(p, t->to, spec, &t->received.node);
}

/* A value that passes on a control dependency is sent although it is known. If it decides a shape,
 * its reader's shape rule gets a constant, and the reader still waits for the transfer. */
static rf_status restore_known_value(partitioner *p, const rf_node *node, size_t input, rf_edge *in,
                                     rf_node_list *after)
{
    const rf_tensor *known = rf_edge_tensor(node->in[input]);
    if (!(rf_node_input_flags(node, input) & RF_INPUT_CONST) || !known->data ||
        rf_edge_tensor(*in)->data)
        return RF_OK;
    after->at[after->count++] = in->node;
    rf_node_spec spec = {
        .def = &rf_op_const,
        .name = rf_pool_format(&p->pool, "%s@known", node->name),
        .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", *known), RF_ATTR_TYPE("dtype", known->dtype)),
    };
    in->index = 0;
    return add(p, task_of(p, node), spec, &in->node);
}

static rf_status add_node(partitioner *p, const rf_node *node, entry *e)
{
    int task = task_of(p, node);
    rf_edge *in = rf_pool_alloc(&p->pool, node->n_in, sizeof *in);
    rf_node_list after = { rf_pool_alloc(&p->pool, e->n_controls + node->n_in, sizeof(rf_node *)),
                           0 };
    if (!in || !after.at)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < node->n_in; i++) {
        transfer *t = e->inputs[i];
        /* Not before its first reader, since an import waits for the reference. */
        if (t && t->is_direct && t->received.node->def != &rf_op_import)
            RF_TRY(add_direct_end(p, t, false, &t->received));
        if (t)
            in[i] = t->received;
        else
            RF_TRY(local_edge(p, node->in[i], task, &in[i]));
        RF_TRY(restore_known_value(p, node, i, &in[i], &after));
    }
    for (size_t i = 0; i < e->n_controls; i++)
        after.at[after.count++] = e->controls[i]->received.node;
    rf_node_spec spec = {
        .def = node->def,
        .name = node->name,
        .device = node->device,
        .in = in,
        .n_in = node->n_in,
        .after = after,
        .attrs = node->attrs,
        .marks = node->marks,
    };
    RF_TRY(add(p, task, spec, &e->copy));
    for (size_t i = 0; i < node->n_out; i++)
        if (!rf_shape_equal(e->copy->out[i].shape, node->out[i].shape))
            return rf_node_error(
                rf_error(RF_ERR_UNSUPPORTED, "its shape depends on a value from another task"),
                node);
    return RF_OK;
}

/* A run waits for all of its tasks anyway, so a group that nothing follows has no work left. */
static void find_idle_groups(const rf_graph *g, bool *used, bool *idle)
{
    for (size_t id = g->nodes.count; id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        idle[id] = node->def == &rf_op_no_op && !used[id];
        for (size_t i = 0; !idle[id] && i < node->after.count; i++)
            used[node->after.at[i]->id] = true;
    }
}

static rf_status partition(partitioner *p)
{
    size_t count = p->g->nodes.count;
    entry *entries = rf_pool_alloc(&p->pool, count + 1, sizeof *entries);
    bool *used = rf_pool_alloc(&p->pool, count, sizeof *used);
    bool *idle = rf_pool_alloc(&p->pool, count, sizeof *idle);
    p->graphs =
        rf_pool_alloc(&p->pool, (size_t)rf_roles_task_limit(p->target->roles), sizeof(rf_graph *));
    if (!entries || !used || !idle || !p->graphs)
        return RF_ERR_MEMORY;
    p->entries = entries - AT_START;
    find_idle_groups(p->g, used, idle);

    for (size_t id = 0; id < count; id++) {
        if (idle[id])
            continue;
        RF_TRY(find_inputs(p, p->g->nodes.at[id], &p->entries[id]));
        RF_TRY(find_controls(p, p->g->nodes.at[id], &p->entries[id]));
    }
    RF_TRY(open_task(p, p->target->client));
    for (ptrdiff_t id = AT_START; id < (ptrdiff_t)count; id++) {
        if (id != AT_START && !idle[id] && !is_added_on_demand(p->g->nodes.at[id]))
            RF_TRY(add_node(p, p->g->nodes.at[id], &p->entries[id]));
        for (transfer *t = p->entries[id].first_after; t; t = t->next)
            RF_TRY(add_transfer(p, t));
    }
    return RF_OK;
}

rf_status rf_partition_graph(const rf_graph *g, const rf_target *target, rf_plan *plan)
{
    partitioner p = { .g = g, .target = target, .plan = plan, .opening = AT_START };
    rf_status status = partition(&p);
    rf_map_release(&p.records, NULL);
    rf_pool_release(&p.pool);
    return status;
}
