/* Reverse-mode differentiation. Nodes come after their inputs, so each phase is one sweep. */
#include <string.h>

#include "ops/basic.h"
#include "ops/shape.h"
#include "rankflow/ops.h"
#include "rankflow/training.h"

/* What we know of one tensor, and of the derivative of y with respect to it. */
typedef struct {
    bool varies;               /* it depends on an x, in a way that carries gradients */
    bool on_path;              /* and y depends on it likewise */
    const rf_node *first_user; /* on the path; going backwards, it adds the last term */
    RF_VECTOR(rf_value) terms; /* one from each use so far */
    rf_value gradient;         /* their sum, once all are in */
    rf_node *old_value;        /* of a variable: its copy from before the next write, if any */
} adjoint;

typedef struct {
    rf_graph *g;
    size_t n_nodes; /* up to and including y's */
    adjoint **of;   /* by node id, then by output */
    rf_pool pool;
} backward_pass;

static adjoint *adjoint_of(const backward_pass *pass, rf_edge edge)
{
    return &pass->of[edge.node->id][edge.index];
}

static rf_status allocate_adjoints(backward_pass *pass, size_t n_nodes)
{
    pass->of = rf_pool_alloc(&pass->pool, n_nodes, sizeof(adjoint *));
    for (; pass->of && pass->n_nodes < n_nodes; pass->n_nodes++) {
        size_t n_out = pass->g->nodes.at[pass->n_nodes]->n_out;
        pass->of[pass->n_nodes] = rf_pool_alloc(&pass->pool, n_out, sizeof(adjoint));
        if (!pass->of[pass->n_nodes])
            break;
    }
    return pass->n_nodes == n_nodes ? RF_OK : RF_ERR_MEMORY;
}

static void release_adjoints(backward_pass *pass)
{
    for (size_t id = 0; id < pass->n_nodes; id++)
        for (size_t i = 0; i < pass->g->nodes.at[id]->n_out; i++)
            free(pass->of[id][i].terms.at);
    rf_pool_release(&pass->pool);
}

/* ---- A node's rule ---- */

typedef void gradient_rule(rf_graph *g, const rf_grad_args *args);

static const char *gradient_name(const rf_node *node)
{
    const rf_attr *name = rf_attrs_find(node->attrs, RF_GRADIENT_ATTR);
    return name && name->kind == RF_KIND_STRING ? name->as.string : node->def->name;
}

/* NULL if there is none. A file has only the name of a gradient that its program registered. */
static gradient_rule *rule_of(const rf_node *node)
{
    const char *name = gradient_name(node);
    if (strcmp(name, node->def->name) == 0)
        return node->def->gradient;
    if (strcmp(name, "Identity") == 0 && node->n_in == 1)
        return rf_gradient_pass_through;
    return strcmp(name, "StopGradient") == 0 ? rf_gradient_none : NULL;
}

static rf_status refuse_without_rule(const rf_node *node)
{
    if (strcmp(gradient_name(node), node->def->name) == 0)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "the op has no gradient; rf_stop_gradient() makes its result a constant");
    return rf_error(RF_ERR_UNSUPPORTED,
                    "its custom gradient \"%s\" is Python code, which the file does not hold; in "
                    "place of tf.custom_gradient or gradient_override_map, write "
                    "g + tf.stop_gradient(y - g), which has the value of y and the gradient of g",
                    gradient_name(node));
}

/* ---- Finding the nodes between the xs and y ---- */

/* Complex tensors count, so that a path through one is refused instead of being missed. */
static void mark_varying(backward_pass *pass, rf_edge edge)
{
    if (rf_dtype_in(rf_edge_tensor(edge)->dtype, RF_INEXACT | RF_HALVES))
        adjoint_of(pass, edge)->varies = true;
}

static bool passes_variation_on(const backward_pass *pass, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in && rule_of(node) != rf_gradient_none; i++)
        if (adjoint_of(pass, node->in[i])->varies)
            return true;
    return false;
}

static bool is_between(const backward_pass *pass, const rf_node *node)
{
    for (size_t i = 0; i < node->n_out; i++)
        if (pass->of[node->id][i].on_path)
            return passes_variation_on(pass, node);
    return false;
}

static void find_path(backward_pass *pass, rf_edge y)
{
    for (size_t id = 0; id < pass->n_nodes; id++) {
        rf_node *node = pass->g->nodes.at[id];
        if (passes_variation_on(pass, node))
            for (size_t i = 0; i < node->n_out; i++)
                mark_varying(pass, (rf_edge){ node, (int)i });
    }
    adjoint_of(pass, y)->on_path = adjoint_of(pass, y)->varies;
    for (size_t id = pass->n_nodes; id-- > 0;) {
        const rf_node *node = pass->g->nodes.at[id];
        if (!is_between(pass, node))
            continue;
        for (size_t i = 0; i < node->n_in; i++) {
            adjoint *input = adjoint_of(pass, node->in[i]);
            input->on_path = input->varies;
            input->first_user = node;
        }
    }
}

/* ---- Adding the gradients' nodes ---- */

/* Opens a scope that is named after `node` and has its place, so that the backward pass is spread
 * over the ranks as the forward pass is. A variable's place is for storage, and is not followed. */
static rf_graph *scope_beside(rf_graph *g, const rf_node *node)
{
    if (!rf_scope_begin(g))
        return g;
    bool with_variable = node->colocate && rf_node_is(node->colocate, RF_OP_VARIABLE);
    g->scope.colocate = with_variable ? NULL : node->colocate;
    g->scope.device = rf_node_is(node, RF_OP_VARIABLE) ? RF_ANY_DEVICE : node->device;
    const char *names = rf_pool_format(&g->pool, "%s%s_grad/", g->scope.names, node->name);
    if (names)
        g->scope.names = names;
    else
        rf_graph_fail(g, RF_ERR_MEMORY);
    return g;
}

static rf_status add_term(backward_pass *pass, rf_edge input, rf_value term)
{
    rf_edge edge;
    RF_TRY(rf_graph_edge(pass->g, term, false, &edge));
    const rf_tensor *got = rf_edge_tensor(edge), *wanted = rf_edge_tensor(input);
    if (got->dtype != wanted->dtype || !rf_shape_merge(got->shape, wanted->shape, NULL))
        return rf_error(got->dtype != wanted->dtype ? RF_ERR_TYPE : RF_ERR_SHAPE,
                        "\"%s\" is %s %s, but the gradient built for it is %s %s",
                        rf_edge_name(input), rf_dtype_name(wanted->dtype),
                        rf_shape_text(wanted->shape).text, rf_dtype_name(got->dtype),
                        rf_shape_text(got->shape).text);
    return RF_PUSH(adjoint_of(pass, input)->terms, term) ? RF_OK : RF_ERR_MEMORY;
}

/* Calls the op's rule, if anything has reached the node's outputs. */
static rf_status apply_rule(backward_pass *pass, rf_node *node)
{
    rf_graph *g = pass->g;
    size_t n_in = node->n_in, n_out = node->n_out;
    rf_value *in = rf_pool_alloc(&pass->pool, 2 * (n_in + n_out), sizeof *in);
    bool *wanted = rf_pool_alloc(&pass->pool, n_in, sizeof *wanted);
    if (!in || !wanted)
        return RF_ERR_MEMORY;
    rf_value *dx = in + n_in, *out = dx + n_in, *dy = out + n_out;

    bool reached = false;
    for (size_t i = 0; i < n_out; i++) {
        out[i] = rf_edge_value(g, (rf_edge){ node, (int)i });
        dy[i] = pass->of[node->id][i].gradient;
        reached |= rf_value_is_valid(dy[i]);
    }
    if (!reached)
        return RF_OK;
    for (size_t i = 0; i < n_in; i++) {
        const adjoint *input = adjoint_of(pass, node->in[i]);
        in[i] = rf_edge_value(g, input->old_value ? (rf_edge){ input->old_value, 0 } : node->in[i]);
        wanted[i] = input->on_path;
        if (wanted[i] && rf_dtype_in(rf_edge_tensor(node->in[i])->dtype, RF_COMPLEXES))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "\"%s\" is complex, and gradients are for float32 and float64",
                            rf_edge_name(node->in[i]));
    }
    gradient_rule *rule = rule_of(node);
    if (!rule)
        return refuse_without_rule(node);

    rule(g, &(rf_grad_args){ node->def, node->parsed, in, n_in, out, n_out, dy, wanted, dx });
    RF_TRY(rf_graph_status(g));
    for (size_t i = 0; i < n_in; i++)
        if (wanted[i] && dx[i].graph != RF_NONE.graph)
            RF_TRY(add_term(pass, node->in[i], dx[i]));
    return RF_OK;
}

/* Sums as soon as the last term exists, so a variable's gradient can leave for its server while
 * the backward pass goes on. */
static void sum_finished_inputs(backward_pass *pass, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++) {
        adjoint *input = adjoint_of(pass, node->in[i]);
        if (input->first_user != node || !input->terms.count)
            continue;
        rf_value sum = input->terms.count == 1
                           ? input->terms.at[0]
                           : rf_add_n(pass->g, input->terms.at, input->terms.count);
        input->gradient = rf_ensure_shape(pass->g, sum, rf_edge_tensor(node->in[i])->shape);
        input->terms.count = 0;
    }
}

static rf_status propagate(backward_pass *pass, rf_edge y)
{
    rf_graph *g = pass->g;
    if (adjoint_of(pass, y)->on_path) {
        RF_WITH (scope_beside(g, y.node))
            adjoint_of(pass, y)->gradient = rf_ones_like(g, rf_edge_value(g, y));
    }
    for (size_t id = g->nodes.count; id-- > 0 && rf_graph_building(g);) {
        rf_node *node = g->nodes.at[id];
        if (node->is_old_value && (size_t)node->in[0].node->id < pass->n_nodes)
            adjoint_of(pass, node->in[0])->old_value = node;
        if (id >= pass->n_nodes || !is_between(pass, node))
            continue;
        RF_WITH (scope_beside(g, node)) {
            rf_status status = apply_rule(pass, node);
            if (status == RF_OK)
                sum_finished_inputs(pass, node);
            else
                rf_graph_fail(g, rf_error_wrap(status, "differentiating node \"%s\" (%s)",
                                               node->name, node->def->name));
        }
    }
    return rf_graph_status(g);
}

static rf_status differentiate(backward_pass *pass, rf_value y, const rf_value *xs, size_t count,
                               rf_value *gradients)
{
    if (count && (!xs || !gradients))
        return rf_error(RF_ERR_ARGUMENT, "rf_gradients: %s is NULL", xs ? "gradients" : "xs");
    rf_edge top, x;
    rf_status status = rf_graph_edge(pass->g, y, false, &top);
    if (status != RF_OK)
        return rf_error_wrap(status, "rf_gradients: y");
    if (!rf_dtype_in(rf_edge_tensor(top)->dtype, RF_ANY_FLOATS))
        return rf_error(RF_ERR_TYPE, "rf_gradients: \"%s\" is %s, expected a float",
                        rf_edge_name(top), rf_dtype_name(rf_edge_tensor(top)->dtype));

    RF_TRY(allocate_adjoints(pass, (size_t)y.node + 1));
    for (size_t i = 0; i < count; i++) {
        status = rf_graph_edge(pass->g, xs[i], false, &x);
        if (status != RF_OK)
            return rf_error_wrap(status, "rf_gradients: xs[%zu]", i);
        if (xs[i].node <= y.node)
            mark_varying(pass, x);
    }
    find_path(pass, top);
    RF_TRY(propagate(pass, top));
    for (size_t i = 0; i < count; i++)
        gradients[i] = xs[i].node <= y.node ? pass->of[xs[i].node][xs[i].output].gradient : RF_NONE;
    return RF_OK;
}

rf_status rf_gradients(rf_graph *g, rf_value y, const rf_value *xs, size_t count,
                       rf_value *gradients)
{
    backward_pass pass = { .g = rf_graph_building(g) };
    if (pass.g) {
        RF_WITH (rf_scope_name(g, "gradients"))
            rf_graph_fail(g, differentiate(&pass, y, xs, count, gradients));
        release_adjoints(&pass);
    }
    rf_status status = rf_graph_status(g);
    for (size_t i = 0; status != RF_OK && gradients && i < count; i++)
        gradients[i] = RF_NONE;
    return status;
}
