/* Gives the client a prefetch buffer for each large variable that it reads and then has updated
 * jointly. */
#include "compile/passes/weight_prefetch.h"

#include "compile/passes.h"
#include "ops/replica/wire_round.h"

#define MIN_PREFETCH_BYTES ((size_t)32 << 10) /* below this, the further messages cost more */

const rf_op_def rf_op_refresh = {
    .name = "RfRefresh",
    .inputs = { { "buffer", "T", RF_ANY_DTYPE, 0 }, { "rows", "T", RF_ANY_DTYPE, 0 } },
    .flags = RF_OP_PLAN_ONLY | RF_OP_STATEFUL,
};
RF_REGISTER_OP(rf_op_refresh)

const rf_node *rf_shard_behind(const rf_node *node)
{
    if (node->def == &rf_op_narrow)
        node = node->in[0].node;
    return node->def == &rf_op_shard ? node : NULL;
}

bool rf_send_is_prefetched(const rf_node *send)
{
    const rf_node *shard = send->n_in ? rf_shard_behind(send->in[0].node) : NULL;
    return shard && shard->marks.refreshes;
}

/* What the run does to one shard. */
typedef struct {
    int32_t first_write, writes;
    int64_t rows_written;
    bool is_written_alone; /* by a node that does not wait for every worker */
    bool gets_gradient;    /* of its own size, rather than the factors of that */
    const rf_node *whole;  /* the old node that its prefetch buffer stands for */
} history;

typedef struct {
    history *shard;      /* of an RfShard */
    int32_t last_read;   /* on the client, also through views; INT32_MAX if that is not known */
    bool is_from_client; /* or made element by element from what is */
    bool is_part;        /* of a prefetch buffer */
    bool is_whole;       /* a join of such parts, or the only one */
    rf_edge filler, buffer;
} facts;

typedef struct {
    rf_rewrite *rw;
    facts *of; /* by old node */
    rf_map histories;
} prefetcher;

static bool is_on_client(const prefetcher *p, const rf_node *node)
{
    return rf_node_task(p->rw->target->roles, node) == p->rw->target->client;
}

/* ---- Choosing ---- */

static rf_status find_history(prefetcher *p, const rf_node *shard)
{
    rf_pool *pool = &p->rw->pool;
    const char *key = rf_pool_format(pool, "%d %s", rf_node_task(p->rw->target->roles, shard),
                                     rf_shard_variable(shard));
    p->of[shard->id].shard = rf_map_record(&p->histories, pool, key, sizeof(history));
    return p->of[shard->id].shard ? RF_OK : RF_ERR_MEMORY;
}

static history *written_by(const prefetcher *p, const rf_node *node, size_t input)
{
    return rf_node_input_flags(node, input) & RF_INPUT_REF ? p->of[node->in[input].node->id].shard
                                                           : NULL;
}

static void note_origin(prefetcher *p, const rf_node *node)
{
    bool *is_from_client = &p->of[node->id].is_from_client;
    *is_from_client = is_on_client(p, node);
    for (size_t i = 0; i < node->n_in && rf_node_is(node, RF_OP_ELEMENTWISE); i++)
        *is_from_client |=
            p->of[node->in[i].node->id].is_from_client && rf_edge_tensor(node->in[i])->shape.rank;
}

static void note_writes(prefetcher *p, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        history *h = written_by(p, node, i);
        if (!h)
            continue;
        if (!h->writes++)
            h->first_write = node->id;
        h->rows_written += rf_shape_rows(rf_edge_tensor(node->in[i])->shape);
        h->gets_gradient |= p->of[node->id].is_from_client;
        h->is_written_alone |= !rf_node_has(node, RF_ONCE_ATTR) ||
                               rf_node_has(node, RF_QUORUM_ATTR) ||
                               !rf_node_is(node, RF_OP_ELEMENTWISE);
    }
}

static void note_reads(prefetcher *p, const rf_node *reader)
{
    bool is_here = is_on_client(p, reader);
    int32_t until = is_here && !rf_node_is(reader, RF_OP_JOINT) ? reader->id : INT32_MAX;
    if (rf_node_is(reader, RF_OP_VIEW))
        until = RF_MAX(until, p->of[reader->id].last_read);
    for (size_t i = 0; i < reader->n_in; i++) {
        facts *input = &p->of[reader->in[i].node->id];
        if (is_here || is_on_client(p, reader->in[i].node))
            input->last_read = RF_MAX(input->last_read, until);
    }
}

/* New rows may arrive from the first write on, so all reading must be over by then. */
static bool can_be_part(const prefetcher *p, const rf_node *part, const rf_node *whole)
{
    const rf_node *shard = rf_shard_behind(part);
    if (!shard || is_on_client(p, shard))
        return false;
    const rf_shard_attrs *attrs = shard->parsed;
    const history *h = p->of[shard->id].shard;
    if (rf_roles_colocate(p->rw->target->roles) && h->gets_gradient)
        return false; /* which loads each link both ways already */
    return !rf_node_is_table(shard) && attrs->rows == attrs->shard_rows && !h->whole &&
           !h->is_written_alone && h->rows_written == attrs->shard_rows &&
           p->of[whole->id].last_read < h->first_write;
}

static size_t count_parts(const rf_node *whole)
{
    return whole->def == &rf_op_join ? whole->n_in : 1;
}

static const rf_node *part_of(const rf_node *whole, size_t index)
{
    return whole->def == &rf_op_join ? whole->in[index].node : whole;
}

static void consider(prefetcher *p, const rf_node *whole)
{
    const rf_node *first = rf_shard_behind(part_of(whole, 0));
    if (!first || !p->of[whole->id].last_read || rf_tensor_bytes(whole->out) < MIN_PREFETCH_BYTES ||
        !rf_shape_equal(whole->out[0].shape, ((const rf_shard_attrs *)first->parsed)->shape) ||
        (whole->def == &rf_op_join && !is_on_client(p, whole)))
        return;
    for (size_t i = 0; i < count_parts(whole); i++)
        if (!can_be_part(p, part_of(whole, i), whole))
            return;
    p->of[whole->id].is_whole = true;
    for (size_t i = 0; i < count_parts(whole); i++) {
        p->of[part_of(whole, i)->id].is_part = true;
        p->of[rf_shard_behind(part_of(whole, i))->id].shard->whole = whole;
    }
}

static rf_status choose(prefetcher *p)
{
    const rf_graph *g = p->rw->from;
    for (size_t id = 0; id < g->nodes.count; id++) {
        if (g->nodes.at[id]->def == &rf_op_shard)
            RF_TRY(find_history(p, g->nodes.at[id]));
        note_origin(p, g->nodes.at[id]);
        note_writes(p, g->nodes.at[id]);
    }
    for (size_t id = g->nodes.count; id-- > 0;)
        note_reads(p, g->nodes.at[id]);
    for (size_t id = 0; id < g->nodes.count; id++)
        consider(p, g->nodes.at[id]);
    return RF_OK;
}

/* ---- Building ---- */

/* A node of its own for the shard's rows, so that no other reader shares its transfer. */
static rf_status add_source(prefetcher *p, const rf_node *shard, const rf_node *whole,
                            rf_marks marks, rf_edge *out)
{
    rf_node_spec spec = { .def = &rf_op_shard, .device = shard->device, .attrs = shard->attrs };
    spec.marks = marks;
    RF_TRY(rf_rewrite_add(p->rw, shard->name, "prefetch", spec, out));
    if (part_of(whole, 0)->def != &rf_op_narrow)
        return RF_OK;
    rf_edge rows = *out;
    spec = (rf_node_spec){ .def = &rf_op_narrow, .device = shard->device, .in = &rows, .n_in = 1 };
    return rf_rewrite_add(p->rw, rows.node->name, "narrow", spec, out);
}

static rf_status add_filler(prefetcher *p, const rf_node *part)
{
    const rf_node *shard = rf_shard_behind(part);
    const history *h = p->of[shard->id].shard;
    return add_source(p, shard, h->whole, (rf_marks){ .refreshes = h->writes },
                      &p->of[part->id].filler);
}

/* It comes just before its first reader, which is where the client then waits for it. */
static rf_status add_buffer(prefetcher *p, const rf_node *whole)
{
    const rf_target *target = p->rw->target;
    size_t count = count_parts(whole);
    rf_edge *parts = rf_pool_alloc(&p->rw->pool, count, sizeof *parts);
    if (!parts)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        parts[i] = p->of[part_of(whole, i)->id].filler;
    rf_node_spec spec = {
        .def = &rf_op_join,
        .device = rf_task_device(target->roles, target->client),
        .in = parts,
        .n_in = count,
        .attrs = RF_ATTRS(RF_ATTR_SHAPE("shape", whole->out[0].shape)),
        .marks.outlives_run = true,
    };
    return rf_rewrite_add(p->rw, whole->name, "kept", spec, &p->of[whole->id].buffer);
}

static rf_status add_refresh(prefetcher *p, const rf_node *chunk, const rf_node *whole)
{
    const rf_shard_attrs *attrs = chunk->parsed;
    int64_t first = attrs->first * rf_shape_count(rf_shape_with_rows(attrs->shape, 1));
    rf_edge in[] = { p->of[whole->id].buffer, { 0 } }, added;
    RF_TRY(add_source(p, chunk, whole, (rf_marks){ .is_final = true }, &in[1]));
    rf_node_spec spec = {
        .def = &rf_op_refresh,
        .device = in[0].node->device,
        .in = in,
        .n_in = RF_LENGTH(in),
        .attrs = RF_ATTRS(RF_ATTR_INT(RF_FIRST_ELEMENT_ATTR, first)),
    };
    return rf_rewrite_add(p->rw, chunk->name, "refresh", spec, &added);
}

static rf_status add_node(prefetcher *p, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(p->rw, old, &spec, &in));
    for (size_t i = 0; i < old->n_in && is_on_client(p, old); i++) {
        const facts *input = &p->of[old->in[i].node->id];
        if (input->is_whole && !input->buffer.node)
            RF_TRY(add_buffer(p, old->in[i].node));
        if (input->is_whole)
            in[i] = input->buffer;
    }
    RF_TRY(rf_rewrite_replace(p->rw, old, &spec));
    if (p->of[old->id].is_part)
        RF_TRY(add_filler(p, old));
    for (size_t i = 0; i < old->n_in; i++) {
        const history *h = written_by(p, old, i);
        if (h && h->whole)
            RF_TRY(add_refresh(p, old->in[i].node, h->whole));
    }
    return RF_OK;
}

rf_status rf_prefetch_weights(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    prefetcher p = { rw, rf_pool_alloc(&rw->pool, count, sizeof(facts)), { 0 } };
    rf_status status = p.of ? choose(&p) : RF_ERR_MEMORY;
    rf_map_release(&p.histories, NULL);
    for (size_t id = 0; status == RF_OK && id < count; id++)
        status = add_node(&p, rw->from->nodes.at[id]);
    return status;
}
