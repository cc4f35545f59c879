/* Copies what a run needs, in order and placed, with the shapes that its feeds give it. */
#include "compile/passes.h"
#include "ops/basic.h"

typedef struct {
    bool needed;
    bool is_target;
    bool decides_shapes;
    bool has_feed;
} mark;

typedef struct {
    const rf_request *request;
    mark *marks; /* by node id */
} needs;

static rf_plan_feed *feed_of(const needs *n, rf_edge edge)
{
    for (size_t i = 0; n->marks[edge.node->id].has_feed && i < n->request->n_feeds; i++) {
        rf_plan_feed *feed = &n->request->feeds[i];
        if (feed->edge.node == edge.node && feed->edge.index == edge.index)
            return feed;
    }
    return NULL;
}

static void need_node(needs *n, const rf_node *node)
{
    mark *m = &n->marks[node->id];
    m->needed |= !(m->has_feed && rf_node_is(node, RF_OP_FED));
}

static void need_tensor(needs *n, rf_edge edge, bool decides_shapes)
{
    rf_plan_feed *feed = feed_of(n, edge);
    if (feed) {
        feed->decides_shapes |= decides_shapes;
        return;
    }
    n->marks[edge.node->id].needed = true;
    n->marks[edge.node->id].decides_shapes |= decides_shapes;
}

static rf_status find_needs(const rf_graph *g, const rf_request *request, rf_pool *pool, needs *n)
{
    *n = (needs){ request, rf_pool_alloc(pool, g->nodes.count, sizeof(mark)) };
    if (!n->marks)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < request->n_feeds; i++) {
        rf_edge edge = request->feeds[i].edge;
        n->marks[edge.node->id].has_feed = true;
        if (feed_of(n, edge) != &request->feeds[i])
            return rf_error(RF_ERR_ARGUMENT, "\"%s\" is fed twice", rf_edge_name(edge));
        if (edge.node->is_bypassed)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "\"%s\" only reads a variable; to feed it, make it one of the "
                            "import's inputs",
                            rf_edge_name(edge));
    }
    for (size_t i = 0; i < request->n_fetches; i++) {
        rf_edge fetch = request->fetches[i];
        n->marks[fetch.node->id].is_target |= fetch.index == RF_WHOLE_NODE;
        if (fetch.index == RF_WHOLE_NODE)
            need_node(n, fetch.node);
        else
            need_tensor(n, fetch, false);
    }
    for (size_t id = g->nodes.count; id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        if (!n->marks[id].needed)
            continue;
        bool by_value = n->marks[id].decides_shapes && !rf_node_is(node, RF_OP_SHAPE_ONLY);
        for (size_t i = 0; i < node->n_in; i++) {
            unsigned flags = rf_node_input_flags(node, i);
            if (flags & RF_INPUT_REF && feed_of(n, node->in[i]))
                return rf_error(RF_ERR_ARGUMENT,
                                "variable \"%s\" is fed, so \"%s\" cannot write it",
                                node->in[i].node->name, node->name);
            need_tensor(n, node->in[i], by_value || flags & RF_INPUT_CONST);
        }
        for (size_t i = 0; i < node->after.count; i++)
            need_node(n, node->after.at[i]);
    }
    return RF_OK;
}

static rf_status list_sources(const rf_graph *g, const needs *n, rf_source_list *out)
{
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        if (!n->marks[id].needed || !rf_node_is(node, RF_OP_FED))
            continue;
        if (!node->source)
            return rf_error(RF_ERR_ARGUMENT, "placeholder \"%s\" (%s %s) must be fed", node->name,
                            rf_dtype_name(node->out[0].dtype),
                            rf_shape_text(node->out[0].shape).text);
        bool listed = out->count && out->at[out->count - 1] == node->source; /* they are adjacent */
        if (!listed && !RF_PUSH(*out, node->source))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rf_request_sources(const rf_graph *g, const rf_request *request, rf_source_list *out)
{
    rf_pool pool = { 0 };
    needs n;
    rf_status status = find_needs(g, request, &pool, &n);
    if (status == RF_OK)
        status = list_sources(g, &n, out);
    rf_pool_release(&pool);
    return status;
}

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

static rf_status copy_node(rf_rewrite *rw, const rf_prune_context *context, const rf_layout *layout,
                           const rf_node *old, bool is_target)
{
    rf_node_spec spec;
    rf_edge *in;
    int task;
    bool once;
    RF_TRY(rf_rewrite_spec(rw, old, &spec, &in));
    RF_TRY(rf_place(layout, old, &task));
    RF_TRY(rf_place_is_joint(layout, old, task, &once));
    spec.device = rf_task_device(rw->target->roles, task);
    if (old->def == &rf_op_placeholder_with_default) /* and not fed, so its value may fold */
        spec.def = &rf_op_identity;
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
        layout->cuts[old->colocate->id].at[0].task == task)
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

rf_status rf_prune(rf_rewrite *rw, const void *context)
{
    const rf_request *request = ((const rf_prune_context *)context)->request;
    needs n;
    rf_node **order;
    rf_layout layout;
    RF_TRY(find_needs(rw->from, request, &rw->pool, &n));
    RF_TRY(rf_order(rw->from, &rw->pool, &order));
    RF_TRY(rf_layout_create(rw->from, rw->target, &rw->pool, &layout));

    RF_TRY(add_feeds(rw, request));
    for (size_t i = 0; i < rw->from->nodes.count; i++) {
        mark m = n.marks[order[i]->id];
        if (m.needed && rf_node_is(order[i], RF_OP_FED))
            return rf_error(RF_ERR_ARGUMENT, "placeholder \"%s\" must be fed", order[i]->name);
        if (m.needed)
            RF_TRY(copy_node(rw, context, &layout, order[i], m.is_target));
    }
    return add_fetches(rw, request);
}
