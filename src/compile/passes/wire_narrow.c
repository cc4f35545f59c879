/* Splits each RfRound into an RfNarrow where its data is made and an RfWiden where that is read, so
 * that what travels between them has half the bytes. The bits stay the same.
 *
 * The ops that only cut and join rows get twins that work on the narrow form. A sweep then drops
 * the originals that nothing reads. */
#include "compile/passes.h"
#include "compile/shard/route_ops.h"
#include "ops/replica/wire_round.h"

typedef struct {
    bool is_wanted; /* a rounding follows, with only moves between */
    bool is_exact;  /* one went before, so that the twin loses nothing */
    rf_edge twin;
} narrow_form;

typedef struct {
    rf_rewrite *rw;
    narrow_form **of; /* by old node and output */
    rf_map written;   /* the names of the variables that have been, so far */
} narrower;

static narrow_form *form_of(const narrower *n, rf_edge old)
{
    return &n->of[old.node->id][old.index];
}

static bool is_float32(rf_edge edge)
{
    return rf_edge_tensor(edge)->dtype == RF_FLOAT32;
}

size_t rf_wire_bytes(const rf_tensor *tensor, const rf_node *reader)
{
    return reader->def == &rf_op_round ? rf_tensor_count(tensor) * sizeof(int16_t)
                                       : rf_tensor_bytes(tensor);
}

static bool only_moves(const rf_node *node)
{
    static const rf_op_def *const movers[] = {
        &rf_op_rows,       &rf_op_strided_rows, &rf_op_join,
        &rf_op_interleave, &rf_op_collect,      &rf_op_deal
    };
    for (size_t i = 0; i < RF_LENGTH(movers); i++)
        if (node->def == movers[i])
            return node->out[0].dtype == RF_FLOAT32;
    return false;
}

static bool is_wanted(const narrower *n, const rf_node *node)
{
    for (size_t i = 0; i < node->n_out; i++)
        if (n->of[node->id][i].is_wanted)
            return true;
    return false;
}

static rf_status find_wanted(narrower *n)
{
    const rf_graph *g = n->rw->from;
    for (size_t id = 0; id < g->nodes.count; id++) {
        n->of[id] = rf_pool_alloc(&n->rw->pool, g->nodes.at[id]->n_out, sizeof(narrow_form));
        if (!n->of[id])
            return RF_ERR_MEMORY;
    }
    for (size_t id = g->nodes.count; id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        if (node->def == &rf_op_round || (only_moves(node) && is_wanted(n, node)))
            for (size_t i = 0; i < node->n_in; i++)
                form_of(n, node->in[i])->is_wanted |= is_float32(node->in[i]);
    }
    return RF_OK;
}

static rf_status convert(narrower *n, const rf_op_def *def, rf_edge input, rf_device device,
                         rf_edge *out)
{
    rf_node_spec spec = { .def = def, .device = device, .in = &input, .n_in = 1 };
    return rf_rewrite_add(n->rw, input.node->name, def == &rf_op_narrow ? "narrow" : "wide", spec,
                          out);
}

/* A shard's twin is made as the run begins, so that it can leave at once. But a reader that follows
 * a write, or a control input, must get the values as they are by then. */
static rf_status twin_for(narrower *n, const rf_node *reader, rf_edge old, rf_edge *out)
{
    const rf_node *source = old.node;
    *out = form_of(n, old)->twin;
    if (source->def != &rf_op_shard ||
        (!reader->after.count && !rf_map_get(&n->written, rf_shard_variable(source))))
        return RF_OK;
    rf_node_spec spec = {
        .def = &rf_op_narrow, .device = source->device, .in = n->rw->edges[source->id], .n_in = 1
    };
    RF_TRY(rf_rewrite_controls(n->rw, reader, &spec.after));
    return rf_rewrite_add(n->rw, source->name, "narrow", spec, out);
}

static rf_status note_writes(narrower *n, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        rf_node *input = node->in[i].node;
        if (input->def == &rf_op_shard && rf_node_input_flags(node, i) & RF_INPUT_REF)
            RF_TRY(rf_map_put(&n->written, rf_shard_variable(input), input));
    }
    return RF_OK;
}

static rf_status split_round(narrower *n, const rf_node *old)
{
    rf_edge twin;
    RF_TRY(twin_for(n, old, old->in[0], &twin));
    n->of[old->id][0] = (narrow_form){ .is_exact = true, .twin = twin };
    rf_node_spec spec = { &rf_op_widen, old->name, old->device, .in = &twin, .n_in = 1 };
    spec.marks.is_target = old->marks.is_target;
    RF_TRY(rf_rewrite_controls(n->rw, old, &spec.after));
    return rf_rewrite_replace(n->rw, old, &spec);
}

static rf_status add_twin(narrower *n, const rf_node *mover)
{
    bool is_exact = true;
    for (size_t i = 0; i < mover->n_in; i++)
        is_exact &= !is_float32(mover->in[i]) || form_of(n, mover->in[i])->is_exact;
    if (!is_exact && !is_wanted(n, mover))
        return RF_OK;

    rf_node_spec spec;
    rf_edge *in, twin;
    RF_TRY(rf_rewrite_spec(n->rw, mover, &spec, &in));
    for (size_t i = 0; i < mover->n_in; i++)
        if (is_float32(mover->in[i]))
            RF_TRY(twin_for(n, mover, mover->in[i], &in[i]));
    const rf_attr *narrow_type = RF_ATTRS(RF_ATTR_TYPE("T", RF_INT16));
    spec.overrides = narrow_type;
    RF_TRY(rf_rewrite_add(n->rw, mover->name, "narrow", spec, &twin));
    for (size_t i = 0; i < mover->n_out; i++)
        n->of[mover->id][i] = (narrow_form){ .is_exact = is_exact, .twin = { twin.node, (int)i } };
    return RF_OK;
}

static rf_status add_node(narrower *n, const rf_node *old)
{
    rf_roles roles = n->rw->target->roles;
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(n->rw, old, &spec, &in));
    for (size_t i = 0; i < old->n_in; i++) {
        const narrow_form *input = form_of(n, old->in[i]);
        if (input->is_exact && rf_node_task(roles, old->in[i].node) != rf_node_task(roles, old))
            RF_TRY(convert(n, &rf_op_widen, input->twin, old->device, &in[i]));
    }
    RF_TRY(rf_rewrite_replace(n->rw, old, &spec));
    RF_TRY(note_writes(n, old));
    if (only_moves(old))
        return add_twin(n, old);
    for (size_t i = 0; i < old->n_out; i++)
        if (n->of[old->id][i].is_wanted)
            RF_TRY(convert(n, &rf_op_narrow, n->rw->edges[old->id][i], old->device,
                           &n->of[old->id][i].twin));
    return RF_OK;
}

rf_status rf_narrow_transfers(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    narrower n = { rw, rf_pool_alloc(&rw->pool, count, sizeof(narrow_form *)), { 0 } };
    rf_status status = n.of ? find_wanted(&n) : RF_ERR_MEMORY;
    for (size_t id = 0; status == RF_OK && id < count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        status = node->def == &rf_op_round ? split_round(&n, node) : add_node(&n, node);
    }
    rf_map_release(&n.written, NULL);
    return status;
}
