/* Building an RfWhile. Its gradient builds loops too, so this file knows the op only by name. */
#include "ops/basic.h"
#include "ops/flow/lists.h"
#include "ops/flow/outline.h"
#include "rankflow/control_flow.h"
#include "rankflow/ops.h"

/* ---- Closing ---- */

rf_status rf_while_add_argument(rf_graph *g, const char *name, rf_edge initial, rf_edge *out)
{
    rf_tensor like = *rf_edge_tensor(initial);
    if (rf_list_is_blank(like.shape))
        like.shape = RF_ANY_SHAPE;
    return rf_function_add_argument(g, name, &like, out);
}

typedef struct {
    rf_outline outline;
    rf_edge_list in, next;
} closer;

static rf_status carry(closer *c, rf_carried value)
{
    return RF_PUSH(c->outline.arguments, value.argument) && RF_PUSH(c->in, value.initial) &&
                   RF_PUSH(c->next, value.next)
               ? RF_OK
               : RF_ERR_MEMORY;
}

static bool is_passed_on(const rf_carried *value)
{
    return rf_skip_identities(value->next).node == value->argument.node &&
           !rf_node_is(value->argument.node, RF_OP_VARIABLE);
}

/* Each iteration has its own seeds, which a gradient keeps like any other carried value. */
static rf_status carry_state(closer *c, const rf_node *random)
{
    rf_graph *g = c->outline.region->g;
    rf_carried state;
    RF_TRY(rf_outline_draw_state(&c->outline, random, &state.initial));
    RF_TRY(rf_while_add_argument(g, state.initial.node->name, state.initial, &state.argument));
    rf_value next = rf_add(g, rf_edge_value(g, state.argument),
                           rf_int_vector(g, (const int64_t[]){ 0, 1, 0 }, 3));
    RF_TRY(rf_graph_status(g));
    RF_TRY(rf_graph_edge(g, next, false, &state.next));
    return RF_PUSH(c->outline.states, state.argument) ? carry(c, state) : RF_ERR_MEMORY;
}

/* Finds the random nodes, whose states must be among the first arguments. */
static rf_status carry_all(closer *c, rf_edge condition, const rf_carried *values, size_t count)
{
    rf_outline *o = &c->outline;
    for (size_t i = 0; i < count; i++)
        if (!is_passed_on(&values[i]))
            RF_TRY(carry(c, values[i]));
    o->n_carried = o->arguments.count;
    RF_TRY(rf_outline_survey(o, &condition, 1));
    RF_TRY(rf_outline_survey(o, c->next.at, c->next.count));
    o->arguments.count = c->in.count;
    for (size_t i = 0; i < o->randoms.count; i++)
        RF_TRY(carry_state(c, o->randoms.at[i]));
    return RF_OK;
}

static rf_status close_loop(closer *c, rf_edge condition, rf_carried *values, size_t count,
                            rf_node **out)
{
    rf_outline *o = &c->outline;
    RF_TRY(carry_all(c, condition, values, count));
    o->aliases = rf_pool_alloc(&o->pool, o->region->g->nodes.count, sizeof *o->aliases);
    if (!o->aliases)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (is_passed_on(&values[i]))
            o->aliases[values[i].argument.node->id] = values[i].initial;
    RF_TRY(rf_outline_survey(o, &condition, 1));
    RF_TRY(rf_outline_survey(o, c->next.at, c->next.count));
    if (!o->arguments.count)
        return rf_error(RF_ERR_ARGUMENT, "nothing in the loop changes");
    RF_TRY(rf_outline_add_function(o, &condition, 1));
    RF_TRY(rf_outline_add_function(o, c->next.at, c->next.count));
    while (c->in.count < o->arguments.count)
        if (!RF_PUSH(c->in, o->arguments.at[c->in.count]))
            return RF_ERR_MEMORY;
    RF_TRY(rf_outline_add_call(o, rf_op_def_find("RfWhile"), c->in, out));
    int index = 0;
    for (size_t i = 0; i < count; i++)
        values[i].last = is_passed_on(&values[i]) ? values[i].initial : (rf_edge){ *out, index++ };
    return RF_OK;
}

rf_status rf_while_close(const rf_region *region, rf_edge condition, rf_carried *values,
                         size_t count, rf_node **out)
{
    closer c = { .outline.region = region };
    rf_status status = close_loop(&c, condition, values, count, out);
    rf_outline_release(&c.outline);
    free(c.in.at);
    free(c.next.at);
    return status;
}

/* ---- The public builder ---- */

/* With a bound, a counter follows the caller's values. */
static rf_status build(rf_graph *g, rf_loop_condition *condition, rf_loop_body *body, void *context,
                       const rf_value *initial, size_t count, int64_t bound, rf_value *results)
{
    if (!condition || !body || !initial || !count || !results)
        return rf_error(RF_ERR_ARGUMENT, "it needs a condition, a body, values and results");
    if (bound < 0 && bound != RF_UNKNOWN)
        return rf_error(RF_ERR_ARGUMENT, "max_iterations is negative");
    size_t n = count + (bound >= 0);
    rf_carried *carried = rf_pool_alloc(&g->pool, n, sizeof *carried);
    rf_value *values = rf_pool_alloc(&g->pool, 2 * n, sizeof *values);
    const char *name = rf_pool_format(&g->pool, "%svalue", g->scope.names);
    if (!carried || !values || !name)
        return RF_ERR_MEMORY;
    rf_value *next = values + n;
    for (size_t i = 0; i < n; i++)
        RF_TRY(rf_graph_edge(g, i < count ? initial[i] : rf_scalar(g, RF_INT64, 0), false,
                             &carried[i].initial));

    rf_region region = { g, rf_pool_format(&g->pool, "%sloop", g->scope.names), g->nodes.count,
                         .after = g->scope.after };
    for (size_t i = 0; i < n; i++) {
        RF_TRY(rf_while_add_argument(g, name, carried[i].initial, &carried[i].argument));
        next[i] = values[i] = rf_edge_value(g, carried[i].argument);
    }
    rf_value holds = condition(g, values, context);
    body(g, values, next, context);
    if (bound >= 0) {
        rf_value limit = rf_constant(g, rf_tensor_view(RF_INT64, RF_SCALAR, &bound));
        holds = rf_logical_and(g, rf_less(g, values[count], limit), holds);
        next[count] = rf_add(g, values[count], rf_scalar(g, RF_INT64, 1));
    }
    RF_TRY(region.name ? rf_graph_status(g) : RF_ERR_MEMORY);
    rf_edge edge;
    for (size_t i = 0; i < n; i++)
        RF_TRY(rf_graph_edge(g, next[i], false, &carried[i].next));
    RF_TRY(rf_graph_edge(g, holds, false, &edge));
    RF_TRY(rf_while_close(&region, edge, carried, n, &edge.node));
    for (size_t i = 0; i < count; i++)
        results[i] = rf_edge_value(g, carried[i].last);
    return RF_OK;
}

rf_status rf_while_loop(rf_graph *g, rf_loop_condition *condition, rf_loop_body *body,
                        void *context, const rf_value *initial, size_t count,
                        int64_t max_iterations, rf_value *results)
{
    if (rf_graph_building(g)) {
        g = rf_graph_building(g);
        RF_WITH (rf_scope_name(g, "while")) {
            rf_status status =
                build(g, condition, body, context, initial, count, max_iterations, results);
            if (status != RF_OK)
                rf_graph_fail(g, rf_error_wrap(status, "rf_while_loop"));
        }
    }
    return rf_flow_finish(g, results, count);
}
