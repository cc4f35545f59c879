/* Makes an RfCase of a Merge and the two branches that it joins, so that one plan serves both.
 *
 * Outside loops, a tf.cond keeps its gates and merges (ops/control.h) where a plan can decide it,
 * or where a branch does what a function cannot: write a variable, draw TensorFlow's random
 * numbers, or make a tensor whose shape depends on data. */
#include "import/tensorflow/pending_node.h"
#include "ops/control.h"
#include "ops/flow/flow.h"

typedef struct {
    const rf_node *gate; /* the latest that it follows */
    uint8_t sides;       /* a bit for each value of the predicate, if it follows that one's gate */
    bool is_needed;      /* by the Merge, within the branches */
    bool is_data;        /* only a run can tell its value */
} facts;

typedef struct {
    rf_pending_node *p;
    rf_graph *g;
    facts *of;
    rf_edge predicate;
} search;

static size_t side_of(const rf_node *gate)
{
    return rf_attrs_int(gate->attrs, RF_GATE_WHEN_ATTR, 0) != 0;
}

static const rf_node *source(const rf_node *node, size_t edge)
{
    return edge < node->n_in ? node->in[edge].node : node->after.at[edge - node->n_in];
}

static void find_latest_gates(const search *s)
{
    for (size_t id = 0; id < s->g->nodes.count; id++) {
        const rf_node *node = s->g->nodes.at[id];
        facts *f = &s->of[id];
        f->is_data = rf_node_is(node, RF_OP_FED | RF_OP_VARIABLE | RF_OP_RANDOM | RF_OP_PROBES);
        for (size_t i = 0; i < node->n_in + node->after.count; i++) {
            const facts *in = &s->of[source(node, i)->id];
            if (in->gate && (!f->gate || in->gate->id > f->gate->id))
                f->gate = in->gate;
            f->is_data |= in->is_data && i < (node->def == &rf_op_gate ? 1 : node->n_in) &&
                          !rf_node_is(node, RF_OP_SHAPE_ONLY);
        }
        f->gate = node->def == &rf_op_gate ? node : f->gate;
    }
}

static void find_sides(const search *s)
{
    for (size_t id = 0; id < s->g->nodes.count; id++) {
        const rf_node *node = s->g->nodes.at[id];
        for (size_t i = 0; i < node->n_in + node->after.count; i++)
            s->of[id].sides |= s->of[source(node, i)->id].sides;
        if (node->def != &rf_op_gate)
            continue;
        rf_edge predicate = rf_skip_identities(node->in[1]);
        if (predicate.node == s->predicate.node && predicate.index == s->predicate.index)
            s->of[id].sides |= (uint8_t)(1 << side_of(node));
    }
}

/* The variable that the predicate finds set or not, as in initialized_value(); or NULL. */
static rf_node *probed_variable(const search *s)
{
    const rf_node *node = s->predicate.node;
    return rf_node_is(node, RF_OP_PROBES) ? node->in[0].node : NULL;
}

/* An RfCase reads its variables when it starts, whichever branch it takes. */
static bool can_read_late(const search *s, const rf_node *reader, const rf_node *variable)
{
    const rf_node *write = rf_map_get(&s->p->im->last_writes, variable->name);
    bool is_guarded = variable == probed_variable(s) && s->of[reader->id].sides == 1 << true;
    return (!write || write->id < reader->id) && (!probed_variable(s) || is_guarded);
}

static bool can_move(const search *s, const rf_node *node)
{
    rf_importer *im = s->p->im;
    bool is_in_function = im->depth || s->p->entry->frame;
    if (node->def == &rf_op_gate) {
        rf_edge predicate = rf_skip_identities(node->in[1]);
        return predicate.node == s->predicate.node && predicate.index == s->predicate.index;
    }
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_is(node->in[i].node, RF_OP_VARIABLE) &&
            !can_read_late(s, node, node->in[i].node))
            return false;
    if (is_in_function)
        return true;
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_needs_value(node, i) && s->of[node->in[i].node->id].is_data)
            return false;
    /* Each Merge has its own RfCase, so nodes that several need would run for each. A run does
     * better with a stage, but training has none. */
    bool is_repeated =
        node->def->compute && rf_map_get(&im->in_cases, node->name) && !im->request->keeps_defaults;
    return !is_repeated && !node->def->most_rows && !rf_node_is(node, RF_OP_RANDOM) &&
           rf_function_check_node(node) == RF_OK;
}

static bool find_branches(search *s, const rf_edge *values)
{
    find_latest_gates(s);
    const rf_node *gate = s->of[values[0].node->id].gate;
    if (!gate)
        return false;
    s->predicate = rf_skip_identities(gate->in[1]);
    find_sides(s);
    uint8_t first = s->of[values[0].node->id].sides, second = s->of[values[1].node->id].sides;
    bool is_in_function = s->p->im->depth || s->p->entry->frame;
    if (first * second != 2 || !(s->of[s->predicate.node->id].is_data || is_in_function))
        return false;
    s->of[values[0].node->id].is_needed = s->of[values[1].node->id].is_needed = true;
    for (size_t id = s->g->nodes.count; id-- > 0;) {
        const rf_node *node = s->g->nodes.at[id];
        s->of[id].is_needed &= s->of[id].sides != 0;
        if (s->of[id].is_needed && !can_move(s, node))
            return false;
        for (size_t i = 0; s->of[id].is_needed && i < node->n_in + node->after.count; i++)
            s->of[source(node, i)->id].is_needed = true;
    }
    return true;
}

rf_status rf_merge_as_case(rf_pending_node *p, const rf_edge *values, rf_node **out)
{
    rf_graph *g = p->im->g;
    size_t count = g->nodes.count;
    search s = { p, g, .of = rf_pool_alloc(&p->pool, count, sizeof(facts)) };
    bool *is_inside = rf_pool_alloc(&p->pool, count, sizeof *is_inside);
    if (!s.of || !is_inside)
        return RF_ERR_MEMORY;
    *out = NULL;
    if (!find_branches(&s, values))
        return RF_OK;
    for (size_t id = 0; id < count; id++) {
        is_inside[id] = s.of[id].is_needed;
        if (is_inside[id])
            RF_TRY(rf_map_put(&p->im->in_cases, g->nodes.at[id]->name, g->nodes.at[id]));
    }
    rf_region region = { g, p->spec.name, 0, p->spec.after, is_inside, .count = count };
    if (probed_variable(&s))
        RF_TRY(rf_region_peek(&region, s.predicate.node));
    size_t when_false = s.of[values[0].node->id].sides == 1 << false ? 0 : 1;
    const rf_edge results[] = { values[when_false], values[1 - when_false] };
    return rf_case_close(&region, s.of[values[0].node->id].gate->in[1], results, 2, 1, out);
}
