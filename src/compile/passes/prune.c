/* Copies what a run needs, with the shapes that its feeds give it. If its batch is in parts, some
 * nodes are copied for each: see parts.h. */
#include "compile/passes/branches.h"
#include "compile/passes/calls.h"
#include "compile/passes/part_sums.h"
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
    if (rf_node_outputs_are_known(node) && (node->def->most_rows || !rf_node_lacks_constants(node)))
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

typedef struct {
    rf_rewrite *rw;
    const rf_pass_context *context;
    rf_needs needs;
    rf_parts parts;
    rf_part_sums sums;
} pruner;

static rf_status copy_node(pruner *p, const rf_node *old)
{
    rf_rewrite *rw = p->rw;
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
    spec.marks = (rf_marks){ .origin = old, .is_target = p->needs.marks[old->id].is_target };
    if (p->parts.roles[old->id] == RF_IN_EACH_PART)
        RF_TRY(rf_parts_adjust(&p->parts, &spec));
    if (rf_node_is(old, RF_OP_CALLS))
        return rf_call_compile(rw, old, spec);

    rf_plan *plan = p->context->plan;
    bool is_random = rf_node_lacks_random_state(old);
    if (is_random)
        RF_TRY(add_feed(rw, old->name, "state", (rf_tensor){ RF_INT64, RF_SHAPE(3), NULL },
                        p->context->request->n_feeds + plan->randoms.count, &in[spec.n_in++]));

    RF_TRY(rf_rewrite_replace(rw, old, &spec));
    const rf_node *node = rw->nodes[old->id].at[0];
    RF_TRY(check_shapes_are_known(node));
    if (is_random && !RF_PUSH(plan->randoms, (rf_random_use){ old, rf_tensor_count(node->out) }))
        return RF_ERR_MEMORY;
    return RF_OK;
}

static rf_status add_fetches(const pruner *p)
{
    rf_rewrite *rw = p->rw;
    const rf_request *request = p->context->request;
    for (size_t i = 0; i < request->n_fetches; i++) {
        rf_edge fetch = request->fetches[i], added;
        if (fetch.index == RF_WHOLE_NODE)
            continue;
        if (p->parts.roles[fetch.node->id] == RF_IN_EACH_PART)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "\"%s\" has a value in each micro-batch, and none to fetch",
                            fetch.node->name);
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

static rf_status visit(pruner *p, const rf_node *old)
{
    rf_plan *plan = p->context->plan;
    rf_need *need = &p->needs.marks[old->id];
    rf_part_role role = p->parts.roles[old->id];
    if (rf_node_is(old, RF_OP_FED))
        return rf_error(RF_ERR_ARGUMENT, "placeholder \"%s\" must be fed", old->name);
    need->is_untaken = rf_branch_is_untaken(p->rw, &p->needs, old);
    plan->has_branched |=
        need->is_untaken || old->def == &rf_op_gate || rf_node_is(old, RF_OP_CALLS);
    if (need->is_untaken)
        return RF_OK;
    rf_status status =
        role == RF_JOINS_PARTS ? rf_part_sums_take(&p->sums, old) : copy_node(p, old);
    if (status == RF_OK) {
        rf_stage_note_writes(&p->needs, old);
        return RF_OK;
    }
    rf_edge awaited = rf_stage_find_awaited(p->rw, &p->needs, old, status);
    if (awaited.node && p->parts.roles[awaited.node->id] == RF_IN_EACH_PART)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "the shape or the branch of node \"%s\" depends on the examples' values, "
                        "so the batch cannot run in micro-batches",
                        old->name);
    plan->awaited = awaited;
    return status;
}

#define ROLE(role) (1U << (role))

static rf_status visit_all(pruner *p, unsigned roles)
{
    for (size_t i = 0; i < p->rw->from->nodes.count; i++) {
        const rf_node *old = p->context->order[i];
        if (p->needs.marks[old->id].needed && roles & ROLE(p->parts.roles[old->id]) &&
            old != p->parts.marker)
            RF_TRY(visit(p, old));
    }
    return RF_OK;
}

static rf_status prune(pruner *p)
{
    RF_TRY(rf_needs_find(p->rw->from, p->context->request, &p->rw->pool, &p->needs));
    RF_TRY(add_feeds(p->rw, p->context->request));
    RF_TRY(rf_parts_find(p->rw, &p->needs, &p->parts));
    const unsigned of_part = ROLE(RF_IN_EACH_PART) | ROLE(RF_JOINS_PARTS);
    for (int64_t part = 0; part < p->parts.count; part++) {
        RF_TRY(visit_all(p, part ? of_part : ROLE(RF_BEFORE_PARTS))); /* all that comes before it */
        RF_TRY(rf_parts_begin(&p->parts, part));
    }
    RF_TRY(visit_all(p, of_part | ROLE(RF_ONCE)));
    return add_fetches(p);
}

rf_status rf_prune(rf_rewrite *rw, const void *context)
{
    pruner p = { rw, context, .sums.parts = &p.parts };
    rf_status status = prune(&p);
    rf_part_sums_release(&p.sums);
    return status;
}
