/* Copies what a run needs, with the shapes that its feeds give it. */
#include "compile/passes/branches.h"
#include "compile/passes/stages.h"
#include "ops/basic.h"
#include "ops/control.h"

static rf_status add_feed(rf_rewrite *rw, const char *name, const char *suffix, rf_tensor tensor,
                          size_t slot, rf_edge *out)
{
    rf_node_spec spec = {
        .def = &rf_op_placeholder,
        .attrs =
            RF_ATTRS(RF_ATTR_TYPE("dtype", tensor.dtype), RF_ATTR_SHAPE("shape", tensor.shape)),
        .marks.slot = slot,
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
                rf_rewrite_add_const(rw, name, "feed", &feed->tensor, (rf_device){ 0 }, standing));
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

static rf_status copy_node(rf_rewrite *rw, const rf_pass_context *context, const rf_node *old,
                           bool is_target)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(rw, old, &spec, &in));
    RF_TRY(rf_branch_pass_on(old, &spec));
    if (old->def == &rf_op_placeholder_with_default) /* and not fed, so its value may fold */
        spec.def = &rf_op_identity;
    if (old->def->late && is_known_late(&spec))
        spec.def = old->def->late;
    const rf_attr *bounded = RF_ATTRS(RF_ATTR_BOOL(RF_BOUNDED_ATTR, true));
    spec.overrides = spec.def->most_rows ? bounded : NULL;
    spec.marks = (rf_marks){ .origin = old, .is_target = is_target };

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
            .in = &rw->edges[fetch.node->id][fetch.index],
            .n_in = 1,
            .marks.slot = i,
        };
        RF_TRY(rf_rewrite_add(rw, fetch.node->name, "fetch", spec, &added));
    }
    return RF_OK;
}

rf_status rf_prune(rf_rewrite *rw, const void *pointer)
{
    const rf_pass_context *context = pointer;
    rf_plan *plan = context->plan;
    rf_needs n;
    RF_TRY(rf_needs_find(rw->from, context->request, &rw->pool, &n));
    RF_TRY(add_feeds(rw, context->request));
    for (size_t i = 0; i < rw->from->nodes.count; i++) {
        const rf_node *old = context->order[i];
        rf_need *need = &n.marks[old->id];
        if (!need->needed)
            continue;
        if (rf_node_is(old, RF_OP_FED))
            return rf_error(RF_ERR_ARGUMENT, "placeholder \"%s\" must be fed", old->name);
        need->is_untaken = rf_branch_is_untaken(rw, &n, old);
        plan->has_branched |= need->is_untaken || old->def == &rf_op_gate;
        if (need->is_untaken)
            continue;
        rf_status status = copy_node(rw, context, old, need->is_target);
        if (status != RF_OK) {
            plan->awaited = rf_stage_find_awaited(rw, &n, old, status);
            return status;
        }
        rf_stage_note_writes(&n, old);
    }
    return add_fetches(rw, context->request);
}
