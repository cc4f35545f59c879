/* Within one task, puts an upload or a download on each edge between the host and a GPU, as
 * partitioning puts a Send and a Recv between tasks. From GPU to GPU it takes both.
 *
 * Kernels are only queued, so the order alone no longer keeps a node from running after one that
 * has failed. Whatever has an effect outside a GPU therefore waits for a fence, if a kernel that
 * can fail has been queued there since the last one. */
#include "compile/copy_ops.h"
#include "compile/passes.h"
#include "ops/basic.h"

typedef struct {
    rf_node *last_exit; /* the latest download, export or fence */
    bool is_busy;       /* work has been queued since then */
    bool may_fail;      /* some of which can fail */
    size_t uploaded;    /* bytes, since an upload last waited for a fence */
} gpu_state;

/* A tensor's copy somewhere. */
typedef struct {
    rf_edge edge;
    size_t writes; /* of a variable's: how many it had seen */
} known_copy;

typedef struct {
    rf_rewrite *rw;
    gpu_state gpus[RF_MOST_GPUS];
    bool updates[RF_MOST_GPUS]; /* whether the graph writes a variable there */
    rf_map copies;              /* "node output gpu" -> known_copy */
    rf_map writes;              /* a variable's name -> size_t */
} copier;

static rf_status add_on(copier *c, const rf_node *about, const char *suffix, int gpu,
                        rf_node_spec spec, rf_edge *out)
{
    spec.device = rf_device_on(about->device, gpu);
    return rf_rewrite_add(c->rw, about->name, suffix, spec, out);
}

/* Keeps up with a node that has been added. */
static void note(copier *c, rf_node *node)
{
    int gpu = rf_node_gpu(node);
    if (gpu == RF_HOST || !(node->n_in || node->def->compute || rf_node_leaves_gpu(node)))
        return;
    gpu_state *s = &c->gpus[gpu];
    if (rf_node_leaves_gpu(node)) {
        *s = (gpu_state){ .last_exit = node, .uploaded = s->uploaded };
        return;
    }
    const rf_gpu_op *op = rf_gpu_op_find(node->def->name);
    s->is_busy = true;
    s->may_fail |= (op && op->explain) || rf_node_is_rendezvous(node, c->rw->target->roles);
}

static rf_status add_fence(copier *c, const rf_node *about, int gpu)
{
    rf_edge fence;
    RF_TRY(add_on(c, about, "fence", gpu, (rf_node_spec){ .def = &rf_op_download }, &fence));
    note(c, fence.node);
    return RF_OK;
}

/* Copies go to and from an arena. Constants and variables are not in pinned memory, and a variable
 * may be written while a copy is under way. */
static rf_status move_into_arena(copier *c, rf_edge *edge)
{
    const rf_node *owner = edge->node;
    while (rf_node_is_alias(owner))
        owner = owner->in[0].node;
    if (!rf_node_is(owner, RF_OP_CONSTANT | RF_OP_VARIABLE))
        return RF_OK;
    const rf_edge from = *edge;
    rf_node_spec spec = { .def = &rf_op_snapshot, .in = &from, .n_in = 1 };
    RF_TRY(add_on(c, from.node, "snapshot", rf_edge_gpu(from), spec, edge));
    note(c, edge->node);
    return RF_OK;
}

/* A plan that only reads variables, as a save does, takes no memory on their GPU for it. */
static rf_status add_download(copier *c, rf_edge from, rf_edge *out)
{
    rf_node_spec spec = { .def = &rf_op_download, .in = &from, .n_in = 1 };
    if (from.node->def != &rf_op_shard || c->updates[rf_edge_gpu(from)])
        RF_TRY(move_into_arena(c, &from));
    RF_TRY(add_on(c, from.node, "download", rf_edge_gpu(from), spec, out));
    note(c, out->node);
    return RF_OK;
}

/* Both ends of an upload are in use until the host has awaited a later fence. So that a large
 * variable is set through little memory, there is one every so often. A restore has one before each
 * upload, so that a job can resume in the memory that it could start in. */
static rf_status add_upload(copier *c, const rf_node *reader, rf_edge from, int gpu, rf_edge *out)
{
    gpu_state *s = &c->gpus[gpu];
    bool restores = from.node->def == &rf_op_shard && rf_node_is(reader, RF_OP_INITIALIZES);
    rf_node_spec spec = { .def = &rf_op_upload, .in = &from, .n_in = 1 };
    if (s->uploaded > (restores ? 0 : RF_MOST_STAGED_BYTES)) {
        RF_TRY(add_fence(c, from.node, gpu));
        spec.after = (rf_node_list){ &s->last_exit, 1 };
        s->uploaded = 0;
    }
    RF_TRY(move_into_arena(c, &from));
    RF_TRY(add_on(c, from.node, "upload", gpu, spec, out));
    s->uploaded += rf_tensor_bytes(rf_edge_tensor(from));
    note(c, out->node);
    return RF_OK;
}

static size_t *writes_of(copier *c, const rf_node *shard)
{
    return rf_map_record(&c->writes, &c->rw->pool, rf_shard_variable(shard), sizeof(size_t));
}

/* Replaces *edge by the same tensor on `gpu`. A copy of a variable serves until that is written,
 * but not a reader that waits for another task. */
static rf_status bring(copier *c, const rf_node *reader, rf_edge *edge, int gpu, bool waits)
{
    rf_edge from = *edge;
    if (rf_edge_gpu(from) == gpu)
        return RF_OK;
    bool is_variable = from.node->def == &rf_op_shard;
    const size_t *writes = is_variable ? writes_of(c, from.node) : &(size_t){ 0 };
    const char *key = rf_pool_format(&c->rw->pool, "%d %d %d", from.node->id, from.index, gpu);
    known_copy *copy = rf_map_record(&c->copies, &c->rw->pool, key, sizeof *copy);
    if (!copy || !writes)
        return RF_ERR_MEMORY;
    if (!copy->edge.node || copy->writes != *writes || (is_variable && waits)) {
        copy->writes = *writes;
        const rf_tensor *known = rf_edge_tensor(from);
        if (gpu == RF_HOST) {
            RF_TRY(add_download(c, from, &copy->edge));
        } else if (known->data) { /* which goes there once for all runs */
            RF_TRY(rf_rewrite_add_const(c->rw, from.node->name, "constant", known,
                                        rf_device_on(from.node->device, gpu), &copy->edge));
        } else {
            RF_TRY(bring(c, reader, &from, RF_HOST, waits));
            RF_TRY(add_upload(c, reader, from, gpu, &copy->edge));
        }
    }
    *edge = copy->edge;
    return RF_OK;
}

/* Adds to the spec's control inputs. */
static rf_status await_failures(copier *c, const rf_node *old, rf_node_spec *spec)
{
    bool has_effect =
        rf_op_def_has_effect(old->def) || rf_node_is(old, RF_OP_JOINT | RF_OP_BLOCKING);
    if (!has_effect || old->def == &rf_op_recv || rf_node_enters_gpu(old))
        return RF_OK;
    rf_node **after = rf_pool_alloc(&c->rw->pool, spec->after.count + RF_MOST_GPUS, sizeof *after);
    if (!after)
        return RF_ERR_MEMORY;
    size_t count = 0;
    for (; count < spec->after.count; count++)
        after[count] = spec->after.at[count];
    for (int gpu = 0; gpu < RF_MOST_GPUS; gpu++) {
        if (gpu == rf_node_gpu(old)) /* whose updates look for failures themselves */
            continue;
        if (c->gpus[gpu].may_fail && old->def != &rf_op_fetch)
            RF_TRY(add_fence(c, old, gpu));
        if (c->gpus[gpu].last_exit)
            after[count++] = c->gpus[gpu].last_exit;
    }
    spec->after = (rf_node_list){ after, count };
    return RF_OK;
}

static rf_status count_writes(copier *c, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        if (!(rf_node_input_flags(node, i) & RF_INPUT_REF))
            continue;
        size_t *writes = writes_of(c, node->in[i].node);
        if (!writes)
            return RF_ERR_MEMORY;
        ++*writes;
    }
    return RF_OK;
}

static bool reads_variable_elsewhere(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (node->in[i].node->def == &rf_op_shard &&
            rf_edge_gpu(node->in[i]) != rf_input_gpu(node, i))
            return true;
    return false;
}

static rf_status add_node(copier *c, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in, added;
    RF_TRY(rf_rewrite_spec(c->rw, old, &spec, &in));
    bool waits = spec.after.count && reads_variable_elsewhere(old);
    if (waits) /* and the copies must wait too */
        RF_TRY(add_on(c, old, "wait", RF_HOST,
                      (rf_node_spec){ .def = &rf_op_no_op, .after = spec.after }, &added));
    for (size_t i = 0; i < old->n_in && !rf_node_is(old, RF_OP_SHAPE_ONLY); i++)
        RF_TRY(bring(c, old, &in[i], rf_input_gpu(old, i), waits));
    if (old->def == &rf_op_export)
        RF_TRY(move_into_arena(c, &in[0]));
    RF_TRY(await_failures(c, old, &spec));
    RF_TRY(rf_rewrite_replace(c->rw, old, &spec));
    note(c, c->rw->nodes[old->id].at[0]);
    return count_writes(c, old);
}

/* A run ends with its GPUs at rest, so the next may use the same memory from its start. */
static rf_status add_all(copier *c)
{
    const rf_graph *g = c->rw->from;
    for (size_t id = 0; id < g->nodes.count; id++)
        if (rf_op_def_writes(g->nodes.at[id]->def) && rf_node_gpu(g->nodes.at[id]) != RF_HOST)
            c->updates[rf_node_gpu(g->nodes.at[id])] = true;
    for (size_t id = 0; id < g->nodes.count; id++)
        RF_TRY(add_node(c, g->nodes.at[id]));
    for (int gpu = 0; gpu < RF_MOST_GPUS; gpu++)
        if (c->gpus[gpu].is_busy)
            RF_TRY(add_fence(c, g->nodes.at[g->nodes.count - 1], gpu));
    return RF_OK;
}

rf_status rf_add_copies(rf_rewrite *rw, const void *context)
{
    (void)context;
    copier c = { .rw = rw };
    rf_status status = add_all(&c);
    rf_map_release(&c.copies, NULL);
    rf_map_release(&c.writes, NULL);
    return status;
}
