/* Copies what a run needs, in order and placed, with the shapes that its feeds give it. */
#include "compile/passes.h"
#include "compile/passes/needs.h"
#include "ops/basic.h"
#include "ops/control.h"

/* ---- Copying ---- */

static rf_device client_device(const rf_rewrite *rw)
{
    return rf_task_device(rw->target->roles, rw->target->client);
}

static rf_status add_feed(rf_rewrite *rw, const char *name, const char *suffix, rf_tensor tensor,
                          size_t slot, rf_edge *out)
{
    rf_node_spec spec = {
        .def = &rf_op_placeholder,
        .device = client_device(rw),
        .attrs = RF_ATTRS(RF_ATTR_TYPE("dtype", tensor.dtype), RF_ATTR_SHAPE("shape", tensor.shape),
                          RF_ATTR_INT(RF_SLOT_ATTR, (int64_t)slot)),
    };
    return rf_rewrite_add(rw, name, suffix, spec, out);
}

static rf_status add_feeds(rf_rewrite *rw, const rf_request *request)
{
    for (size_t i = 0; i < request->n_feeds; i++) {
        const rf_plan_feed *feed = &request->feeds[i];
        const char *name = feed->edge.node->name;
        rf_edge *standing = &rw->edges[feed->edge.node->id][feed->edge.index];
        if (feed->decides_shapes)
            RF_TRY(
                rf_rewrite_add_const(rw, name, "feed", &feed->tensor, client_device(rw), standing));
        else
            RF_TRY(add_feed(rw, name, "feed", feed->tensor, i, standing));
    }
    return RF_OK;
}

static rf_status check_shapes_are_known(const rf_node *node)
{
    bool known = true;
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_CONST && !rf_edge_tensor(node->in[i])->data &&
            !node->def->most_rows)
            known = false;
    for (size_t i = 0; i < node->n_out; i++)
        known &= rf_shape_is_known(node->out[i].shape);
    if (known)
        return RF_OK;
    return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                  "its shape must follow from constants, feeds and other shapes, "
                                  "not from values computed in the run"),
                         node);
}

static bool is_known_late(const rf_node_spec *spec)
{
    for (size_t i = 0; i < spec->n_in; i++) {
        bool decides_shapes = rf_op_def_input(spec->def, spec->n_in, i)->flags & RF_INPUT_CONST;
        if (rf_edge_varies(spec->in[i]) || (decides_shapes && !rf_edge_tensor(spec->in[i])->data))
            return true;
    }
    return false;
}

static bool lacks_random_state(const rf_node *node)
{
    return rf_node_is(node, RF_OP_RANDOM) &&
           !(rf_node_input_flags(node, node->n_in - 1) & RF_INPUT_OPTIONAL);
}

/* A gate or a merge becomes an Identity of the input that it passes on. */
static rf_status pass_branch_on(const rf_node *old, rf_node_spec *spec)
{
    const rf_tensor *predicate = old->def == &rf_op_gate ? rf_edge_tensor(spec->in[1]) : NULL;
    if (predicate && predicate->shape.rank != 0)
        return rf_node_error(rf_error(RF_ERR_SHAPE, "its predicate has shape %s, expected a scalar",
                                      rf_shape_text(predicate->shape).text),
                             old);
    if (predicate && !predicate->data)
        return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                      "its tf.cond must be decided before the run writes a "
                                      "variable or takes a batch, but it depends on \"%s\"",
                                      old->in[1].node->name),
                             old);
    while (!spec->in->node)
        spec->in++;
    spec->def = &rf_op_identity;
    spec->n_in = 1;
    spec->attrs = NULL;
    return RF_OK;
}

static rf_status copy_node(rf_rewrite *rw, const rf_pass_context *context, const rf_layout *layout,
                           const rf_node *old, bool is_target)
{
    rf_node_spec spec;
    rf_edge *in;
    rf_site site;
    bool once;
    RF_TRY(rf_rewrite_spec(rw, old, &spec, &in));
    RF_TRY(rf_place(layout, old, &site));
    RF_TRY(rf_place_is_joint(layout, old, site.task, &once));
    spec.device = rf_site_device(rw->target->roles, site);
    if (old->def == &rf_op_placeholder_with_default) /* and not fed, so its value may fold */
        spec.def = &rf_op_identity;
    if (old->def == &rf_op_gate || old->def == &rf_op_merge)
        RF_TRY(pass_branch_on(old, &spec));
    if (old->def->late && is_known_late(&spec))
        spec.def = old->def->late;

    rf_attr marks[6] = { { 0 } }, *next = marks;
    if (rf_node_has(old, RF_ONCE_ATTR))
        *next++ = (rf_attr)RF_ATTR_BOOL(RF_ONCE_ATTR, once);
    if (is_target)
        *next++ = (rf_attr)RF_ATTR_BOOL(RF_TARGET_ATTR, true);
    if (spec.def->most_rows)
        *next++ = (rf_attr)RF_ATTR_BOOL(RF_BOUNDED_ATTR, true);
    rf_cuts cuts = layout->cuts[old->id];
    if (cuts.count && old->def != &rf_op_shard)
        *next++ = (rf_attr)RF_ATTR_INTS(RF_CUTS_ATTR, (const int64_t *)cuts.at,
                                        cuts.count * (sizeof(rf_cut) / sizeof(int64_t)));
    if (old->colocate && layout->cuts[old->colocate->id].count &&
        layout->cuts[old->colocate->id].at[0].task == site.task)
        *next++ = (rf_attr)RF_ATTR_STRING(RF_FOLLOWS_ATTR, old->colocate->name);
    spec.overrides = marks;

    rf_plan *plan = context->plan;
    bool is_random = lacks_random_state(old);
    if (is_random)
        RF_TRY(add_feed(rw, old->name, "state", (rf_tensor){ RF_INT64, RF_SHAPE(3), NULL },
                        context->request->n_feeds + plan->randoms.count, &in[spec.n_in++]));

    RF_TRY(rf_rewrite_replace(rw, old, &spec));
    const rf_node *node = rw->nodes[old->id].at[0];
    RF_TRY(check_shapes_are_known(node));
    if (is_random && !RF_PUSH(plan->randoms, (rf_random_use){ old, rf_tensor_count(node->out) }))
        return RF_ERR_MEMORY;
    return RF_OK;
}

static rf_status add_fetches(rf_rewrite *rw, const rf_request *request)
{
    for (size_t i = 0; i < request->n_fetches; i++) {
        rf_edge fetch = request->fetches[i], added;
        if (fetch.index == RF_WHOLE_NODE)
            continue;
        if (!rw->edges[fetch.node->id][fetch.index].node)
            return rf_error(RF_ERR_ARGUMENT, "\"%s\" is on a branch that is not taken",
                            fetch.node->name);
        rf_node_spec spec = {
            .def = &rf_op_fetch,
            .device = client_device(rw),
            .in = &rw->edges[fetch.node->id][fetch.index],
            .n_in = 1,
            .attrs = RF_ATTRS(RF_ATTR_INT(RF_SLOT_ATTR, (int64_t)i)),
        };
        RF_TRY(rf_rewrite_add(rw, fetch.node->name, "fetch", spec, &added));
    }
    return RF_OK;
}

/* ---- Stages ---- */

static void trace_writes(const rf_needs *n, const rf_node *node)
{
    bool follows = rf_op_def_writes(node->def) || rf_node_is(node, RF_OP_JOINT | RF_OP_BLOCKING);
    for (size_t i = 0; i < node->n_in; i++) {
        rf_need *input = &n->marks[node->in[i].node->id];
        follows |= input->follows_write && !rf_needs_feed(n, node->in[i]);
        input->follows_write |= (rf_node_input_flags(node, i) & RF_INPUT_REF) != 0;
    }
    for (size_t i = 0; i < node->after.count; i++)
        follows |= n->marks[node->after.at[i]->id].follows_write;
    n->marks[node->id].follows_write = follows;
}

static rf_edge copy_of(const rf_rewrite *rw, rf_edge old)
{
    return rw->edges[old.node->id][old.index];
}

static const rf_edge *varying_input(const rf_rewrite *rw, const rf_node *old)
{
    for (size_t i = 0; i < old->n_in; i++)
        if (copy_of(rw, old->in[i]).node && rf_edge_varies(copy_of(rw, old->in[i])))
            return &old->in[i];
    return NULL;
}

/* The first input whose value only a run can tell, among those that have all of `flags`. */
static const rf_edge *unknown_input(const rf_rewrite *rw, const rf_needs *n, const rf_node *old,
                                    unsigned flags)
{
    for (size_t i = 0; i < old->n_in; i++)
        if ((rf_node_input_flags(old, i) & flags) == flags && copy_of(rw, old->in[i]).node &&
            !rf_edge_tensor(copy_of(rw, old->in[i]))->data && !rf_needs_feed(n, old->in[i]))
            return &old->in[i];
    return NULL;
}

/* What to compute beforehand for a node that no plan can hold. Best is the first tensor whose
 * length varies, since that settles all that follow; or else the value that decides its shape. */
static rf_edge find_awaited(const rf_rewrite *rw, const rf_needs *n, const rf_node *old)
{
    const rf_edge *value = unknown_input(rw, n, old, RF_INPUT_CONST), *in = varying_input(rw, old);
    for (const rf_edge *term = value; term && !in; term = unknown_input(rw, n, term->node, 0))
        in = varying_input(rw, term->node);
    rf_edge awaited = value ? *value : (rf_edge){ 0 };
    for (; in; in = varying_input(rw, in->node))
        awaited = *in;
    bool is_possible = awaited.node && !n->marks[awaited.node->id].follows_write &&
                       rw->from->allows_stages && !rw->from->sources.count;
    return is_possible ? awaited : (rf_edge){ 0 };
}

/* ---- The pass ---- */

/* Whether it is on a branch that this run does not take. */
static bool is_untaken(const rf_rewrite *rw, const rf_needs *n, const rf_node *old)
{
    size_t missing = 0;
    for (size_t i = 0; i < old->n_in; i++)
        missing += !copy_of(rw, old->in[i]).node;
    if (old->def == &rf_op_merge)
        return missing == old->n_in;
    for (size_t i = 0; i < old->after.count; i++)
        missing += n->marks[old->after.at[i]->id].is_untaken;
    if (missing || old->def != &rf_op_gate)
        return missing > 0;
    const rf_tensor *predicate = rf_edge_tensor(copy_of(rw, old->in[1]));
    return predicate->data && predicate->shape.rank == 0 &&
           rf_tensor_int(predicate, 0) != rf_attrs_int(old->attrs, RF_GATE_WHEN_ATTR, 0);
}

rf_status rf_prune(rf_rewrite *rw, const void *context)
{
    const rf_request *request = ((const rf_pass_context *)context)->request;
    rf_plan *plan = ((const rf_pass_context *)context)->plan;
    rf_needs n;
    rf_node **order;
    rf_layout layout;
    RF_TRY(rf_needs_find(rw->from, request, &rw->pool, &n));
    RF_TRY(rf_order(rw->from, &rw->pool, &order));
    RF_TRY(rf_layout_create(rw->from, rw->target, &rw->pool, &layout));

    RF_TRY(add_feeds(rw, request));
    for (size_t i = 0; i < rw->from->nodes.count; i++) {
        rf_need m = n.marks[order[i]->id];
        if (m.needed && rf_node_is(order[i], RF_OP_FED))
            return rf_error(RF_ERR_ARGUMENT, "placeholder \"%s\" must be fed", order[i]->name);
        if (!m.needed)
            continue;
        if (is_untaken(rw, &n, order[i])) {
            plan->has_branched = n.marks[order[i]->id].is_untaken = true;
            continue;
        }
        plan->has_branched |= order[i]->def == &rf_op_gate;
        rf_status status = copy_node(rw, context, &layout, order[i], m.is_target);
        /* A length that a stage has settled may not fit another's bound. */
        if (status == RF_ERR_UNSUPPORTED || (status == RF_ERR_SHAPE && varying_input(rw, order[i])))
            plan->awaited = find_awaited(rw, &n, order[i]);
        RF_TRY(status);
        trace_writes(&n, order[i]);
    }
    return add_fetches(rw, request);
}
