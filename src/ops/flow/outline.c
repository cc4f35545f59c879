#include "ops/flow/outline.h"

#include "ops/basic.h"
#include "ops/control.h"

/* Even a constant outside becomes an argument, since it may be fed, or have a gradient. */
static bool is_inside(const rf_outline *o, const rf_node *node)
{
    const rf_region *region = o->region;
    return (size_t)node->id >= region->first &&
           (!region->is_inside ||
            ((size_t)node->id < region->count && region->is_inside[node->id])) &&
           !rf_node_is(node, RF_OP_VARIABLE | RF_OP_FED) &&
           node->def != &rf_op_placeholder_with_default;
}

static rf_node *stand_in_for(const rf_outline *o, rf_node *node)
{
    const rf_region *region = o->region;
    bool has_one =
        region->stand_ins && (size_t)node->id < region->count && region->stand_ins[node->id];
    return has_one ? region->stand_ins[node->id] : node;
}

static rf_edge resolve(const rf_outline *o, rf_edge edge)
{
    bool is_alias = o->aliases && o->aliases[edge.node->id].node;
    return is_alias ? o->aliases[edge.node->id]
                    : (rf_edge){ stand_in_for(o, edge.node), edge.index };
}

/* A branch runs only when its gates are open, so there they need no predicate. */
static bool is_open_gate(const rf_outline *o, const rf_node *node)
{
    return node->def == &rf_op_gate && o->region->is_inside;
}

static size_t count_inputs(const rf_outline *o, const rf_node *node)
{
    return is_open_gate(o, node) ? 1 : node->n_in;
}

/* The number of arguments if it is none of them. */
static size_t find_argument(const rf_outline *o, rf_edge edge)
{
    size_t i = 0;
    while (i < o->arguments.count &&
           (o->arguments.at[i].node != edge.node || o->arguments.at[i].index != edge.index))
        i++;
    return i;
}

static bool is_carried_variable(const rf_outline *o, rf_edge edge)
{
    return rf_node_is(edge.node, RF_OP_VARIABLE) && find_argument(o, edge) < o->n_carried;
}

/* A stand-in may be later than its user, so the walk below may have passed it already. */
static void mark_copied(const rf_outline *o, const rf_node *node, bool *copied)
{
    copied[node->id] = is_inside(o, node);
}

/* By node: whether the function of these results has a copy of it. NULL without memory. */
static bool *find_copied(rf_outline *o, const rf_edge *results, size_t count)
{
    const rf_graph *g = o->region->g;
    bool *copied = rf_pool_alloc(&o->pool, g->nodes.count, sizeof *copied);
    for (size_t i = 0; copied && i < count; i++)
        mark_copied(o, resolve(o, results[i]).node, copied);
    for (size_t id = g->nodes.count; copied && id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        for (size_t i = 0; copied[id] && i < count_inputs(o, node); i++)
            mark_copied(o, resolve(o, node->in[i]).node, copied);
        for (size_t i = 0; copied[id] && i < node->after.count; i++)
            mark_copied(o, node->after.at[i], copied);
    }
    return copied;
}

static rf_status capture(rf_outline *o, rf_edge edge)
{
    edge = resolve(o, edge);
    if (is_inside(o, edge.node) || find_argument(o, edge) < o->arguments.count)
        return RF_OK;
    return RF_PUSH(o->arguments, edge) ? RF_OK : RF_ERR_MEMORY;
}

static bool lists(rf_node *const *nodes, size_t count, const rf_node *node)
{
    while (count && nodes[count - 1] != node)
        count--;
    return count > 0;
}

static rf_status survey_node(rf_outline *o, rf_node *node)
{
    if (rf_node_lacks_random_state(node)) {
        if (!lists(o->randoms.at, o->randoms.count, node) && !RF_PUSH(o->randoms, node))
            return RF_ERR_MEMORY;
    } else {
        RF_TRY(rf_function_check_node(node));
    }
    for (size_t i = 0; i < count_inputs(o, node); i++) {
        if (rf_node_input_flags(node, i) & RF_INPUT_REF && !is_carried_variable(o, node->in[i]))
            return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                          "a loop or a branch can only read a variable; give the "
                                          "new value as a result, and assign that"),
                                 node);
        RF_TRY(capture(o, node->in[i]));
    }
    for (size_t i = 0; i < node->after.count; i++) {
        rf_node *earlier = stand_in_for(o, node->after.at[i]);
        if (!is_inside(o, earlier) && earlier->def != &rf_op_argument &&
            !lists(o->after.at, o->after.count, earlier) && !RF_PUSH(o->after, earlier))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rf_outline_survey(rf_outline *o, const rf_edge *results, size_t count)
{
    const rf_graph *g = o->region->g;
    const bool *copied = find_copied(o, results, count);
    if (!copied)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < g->nodes.count; id++)
        if (copied[id])
            RF_TRY(survey_node(o, g->nodes.at[id]));
    for (size_t i = 0; i < count; i++)
        RF_TRY(capture(o, results[i]));
    return RF_OK;
}

static rf_status add_int64(const rf_outline *o, const char *name, rf_shape shape, int64_t value,
                           rf_edge *out)
{
    rf_tensor tensor = rf_tensor_view(RF_INT64, shape, &value);
    rf_node_spec spec = {
        &rf_op_const,
        name,
        RF_ANY_DEVICE,
        .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", tensor), RF_ATTR_TYPE("dtype", RF_INT64)),
    };
    out->index = 0;
    return rf_node_add(o->region->g, &spec, &out->node);
}

rf_status rf_outline_draw_state(rf_outline *o, const rf_node *random, rf_edge *out)
{
    const char *name = rf_pool_format(&o->pool, "%s/drawn_state", random->name);
    const char *part = rf_pool_format(&o->pool, "%s/state", random->name);
    if (!name || !part)
        return RF_ERR_MEMORY;
    const rf_op_def *def = rf_op_def_find("RandomUniformInt");
    *out = (rf_edge){ rf_map_get(&o->region->g->by_name, name), 0 };
    if (out->node && out->node->def == def)
        return RF_OK;
    rf_edge in[3];
    RF_TRY(add_int64(o, part, RF_SHAPE(1), 3, &in[0]));
    RF_TRY(add_int64(o, part, RF_SCALAR, 0, &in[1]));
    RF_TRY(add_int64(o, part, RF_SCALAR, INT64_C(1) << 62, &in[2]));
    rf_node_spec spec = {
        def,
        name,
        RF_ANY_DEVICE,
        .in = in,
        .n_in = RF_LENGTH(in),
        .attrs = RF_ATTRS(RF_ATTR_INT("seed", rf_attrs_int(random->attrs, "seed", 0)),
                          RF_ATTR_INT("seed2", rf_attrs_int(random->attrs, "seed2", 0))),
    };
    return rf_node_add(o->region->g, &spec, &out->node);
}

/* ---- Making a function ---- */

static rf_edge copy_of(const rf_outline *o, const rf_graph *f, rf_node *const *copies, rf_edge old)
{
    old = resolve(o, old);
    return copies[old.node->id] ? (rf_edge){ copies[old.node->id], old.index }
                                : (rf_edge){ f->nodes.at[find_argument(o, old)], 0 };
}

static rf_status copy_node(rf_outline *o, rf_graph *f, rf_node **copies, const rf_node *old)
{
    rf_edge *in = rf_pool_alloc(&o->pool, old->n_in + 1, sizeof *in);
    rf_node_spec spec = { old->def, old->name, RF_ANY_DEVICE, .in = in, .attrs = old->attrs };
    spec.after.at = rf_pool_alloc(&o->pool, old->after.count, sizeof(rf_node *));
    if (!in || !spec.after.at)
        return RF_ERR_MEMORY;
    for (; spec.n_in < count_inputs(o, old); spec.n_in++)
        in[spec.n_in] = copy_of(o, f, copies, old->in[spec.n_in]);
    for (size_t i = 0; i < o->randoms.count; i++)
        if (o->randoms.at[i] == old)
            in[spec.n_in++] = (rf_edge){ f->nodes.at[find_argument(o, o->states.at[i])], 0 };
    for (size_t i = 0; i < old->after.count; i++)
        if (copies[old->after.at[i]->id])
            spec.after.at[spec.after.count++] = copies[old->after.at[i]->id];
    if (is_open_gate(o, old)) {
        spec.def = &rf_op_identity;
        spec.attrs = NULL;
    }
    if (rf_node_is(old, RF_OP_VIEW) && is_carried_variable(o, old->in[0])) {
        /* It must keep its value when the variable is written. */
        rf_node_spec copy = { rf_op_def_find("Snapshot"), old->name, RF_ANY_DEVICE, .in = in,
                              .n_in = 1 };
        RF_TRY(rf_node_add(f, &copy, &in[0].node));
    }
    return rf_node_add(f, &spec, &copies[old->id]);
}

rf_status rf_outline_add_function(rf_outline *o, const rf_edge *results, size_t count)
{
    const rf_graph *g = o->region->g;
    const bool *copied = find_copied(o, results, count);
    rf_node **copies = rf_pool_alloc(&o->pool, g->nodes.count, sizeof(rf_node *));
    rf_edge *edges = rf_pool_alloc(&o->pool, count + 1, sizeof *edges);
    if (!copied || !copies || !edges || !RF_PUSH(o->functions, NULL))
        return RF_ERR_MEMORY;
    RF_TRY(rf_graph_create(&o->functions.at[o->functions.count - 1]));
    rf_graph *f = o->functions.at[o->functions.count - 1];
    for (size_t i = 0; i < o->arguments.count; i++) {
        rf_edge in = o->arguments.at[i];
        RF_TRY(rf_function_add_argument(f, in.node->name, rf_edge_tensor(in), edges));
    }
    for (size_t id = 0; id < g->nodes.count; id++)
        if (copied[id])
            RF_TRY(copy_node(o, f, copies, g->nodes.at[id]));
    for (size_t i = 0; i < count; i++)
        edges[i] = copy_of(o, f, copies, results[i]);
    return rf_function_add_results(f, edges, count);
}

rf_status rf_outline_add_call(rf_outline *o, const rf_op_def *def, rf_edge_list in, rf_node **out)
{
    for (size_t i = 0; i < o->region->after.count; i++)
        if (!RF_PUSH(o->after, o->region->after.at[i]))
            return RF_ERR_MEMORY;
    rf_node_spec spec = {
        def,
        o->region->name,
        RF_ANY_DEVICE,
        .in = in.at,
        .n_in = in.count,
        .after = { o->after.at, o->after.count },
        .attrs =
            RF_ATTRS(RF_ATTR_FUNCTIONS(RF_FUNCTIONS_ATTR, o->functions.at, o->functions.count)),
    };
    return rf_node_try_add(o->region->g, &spec, out);
}

void rf_outline_release(rf_outline *o)
{
    for (size_t i = 0; i < o->functions.count; i++)
        rf_graph_destroy(o->functions.at[i]);
    free(o->functions.at);
    free(o->arguments.at);
    free(o->after.at);
    free(o->randoms.at);
    free(o->states.at);
    rf_pool_release(&o->pool);
}
