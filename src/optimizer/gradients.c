#include "optimizer/gradients.h"

#include "ops/basic.h"
#include "ops/replica/finite.h"
#include "ops/replica/wire_round.h"

rf_graph *rf_scope_beside(rf_graph *g, const rf_variable_step *u)
{
    rf_scope_name(g, u->node->name);
    g->scope.colocate = u->node->colocate ? u->node->colocate : u->node;
    return g;
}

/* A mean is clipped where it is made, beside the variable, and a worker's own gradient on that
 * worker. */
static rf_graph *scope_of_gradient(const rf_optimizer *optimizer, const rf_variable_step *u)
{
    return rf_value_is_valid(optimizer->weight) ? rf_scope_beside(optimizer->graph, u)
                                                : rf_scope_name(optimizer->graph, u->node->name);
}

static const char *gradient_name(const rf_optimizer *optimizer, const rf_variable_step *u)
{
    const char *name =
        rf_pool_format(&optimizer->graph->pool, "the gradient of \"%s\"", u->node->name);
    if (!name)
        rf_graph_fail(optimizer->graph, RF_ERR_MEMORY);
    return name;
}

/* A mean of all workers checks its terms for next to nothing, so there the worker need not. */
static bool mean_checks(const rf_optimizer *optimizer, const rf_variable_step *u)
{
    return rf_value_is_valid(optimizer->rank) && rf_value_is_valid(optimizer->weight) &&
           !optimizer->quorum.size && !rf_value_is_valid(u->gradient.ids);
}

size_t rf_optimizer_check_gradients(const rf_optimizer *optimizer, rf_variable_step *updates,
                                    size_t count, rf_value *checks)
{
    rf_graph *g = optimizer->graph;
    size_t n_checks = 0;
    for (rf_variable_step *u = updates; u < updates + count; u++) {
        u->gradient = rf_slices_of(g, u->variable, u->gradient.values);
        if (rf_value_is_valid(u->gradient.ids)) /* which a Unique has made */
            u->all_ids = rf_edge_value(g, g->nodes.at[u->gradient.ids.node]->in[0]);
        if (!rf_value_is_valid(optimizer->rank) || mean_checks(optimizer, u))
            continue;
        RF_WITH (rf_scope_name(g, u->node->name))
            u->check = checks[n_checks++] = rf_assert_finite(
                g, u->gradient.values, gradient_name(optimizer, u), optimizer->rank);
    }
    return n_checks;
}

/* Plans cut what is beside a variable into its pieces, and then move each piece's rounding to where
 * that is made. Rows are not cut so, but dealt out, and are rounded before that. */
void rf_optimizer_round_gradient(const rf_optimizer *optimizer, rf_variable_step *u)
{
    rf_graph *g = optimizer->graph;
    if (!optimizer->sends_bfloat16)
        return;
    RF_WITH (rf_value_is_valid(u->gradient.ids) ? rf_scope_name(g, u->node->name)
                                                : rf_scope_beside(g, u))
        u->gradient.values = rf_round_gradient(g, u->gradient.values, u->node);
}

/* The mean over workers, clipped by value. */
static void combine_gradient(const rf_optimizer *optimizer, rf_variable_step *u)
{
    rf_graph *g = optimizer->graph;
    double limit = u->rule->settings[RF_OPTIMIZER_CLIP_VALUE];
    rf_value *values = &u->gradient.values;
    RF_WITH (scope_of_gradient(optimizer, u)) {
        if (mean_checks(optimizer, u))
            *values =
                rf_replica_finite_mean(g, *values, optimizer->weight, gradient_name(optimizer, u));
        else if (rf_value_is_valid(optimizer->weight))
            u->gradient = rf_slices_replica_mean(g, u->variable, u->gradient, optimizer->weight);
        if (limit > 0) {
            *values = rf_minimum(g, *values, rf_scalar_like(g, *values, limit));
            *values = rf_maximum(g, *values, rf_scalar_like(g, *values, -limit));
        }
    }
}

/* Scales all gradients by limit / max(norm, limit). */
static void clip_by_norm(const rf_optimizer *optimizer, rf_variable_step *updates, size_t count,
                         double limit)
{
    rf_graph *g = optimizer->graph;
    rf_value norm =
        rf_global_norm(g, optimizer->gradients, count, rf_value_is_valid(optimizer->weight));
    rf_value most = rf_scalar(g, RF_FLOAT64, limit);
    rf_value factor = rf_divide(g, most, rf_maximum(g, norm, most));
    rf_value narrowed = rf_cast(g, factor, RF_FLOAT32);
    for (rf_variable_step *u = updates; u < updates + count; u++) {
        bool is_float32 = u->node->out[0].dtype == RF_FLOAT32;
        RF_WITH (scope_of_gradient(optimizer, u))
            u->gradient.values = rf_multiply(g, u->gradient.values, is_float32 ? narrowed : factor);
    }
}

void rf_optimizer_combine_gradients(rf_optimizer *optimizer, rf_variable_step *updates,
                                    size_t count)
{
    double limit = optimizer->settings[RF_OPTIMIZER_CLIP_NORM];
    rf_pool *pool = &optimizer->graph->pool;
    optimizer->variables = rf_pool_alloc(pool, count, sizeof *optimizer->variables);
    optimizer->gradients = rf_pool_alloc(pool, count, sizeof *optimizer->gradients);
    if (!optimizer->variables || !optimizer->gradients) {
        rf_graph_fail(optimizer->graph, RF_ERR_MEMORY);
        return;
    }
    bool is_sync = rf_value_is_valid(optimizer->weight);
    for (size_t i = 0; i < count; i++) {
        if (is_sync)
            rf_optimizer_round_gradient(optimizer, &updates[i]);
        combine_gradient(optimizer, &updates[i]);
        optimizer->variables[i] = updates[i].variable;
        optimizer->gradients[i] = updates[i].gradient;
    }
    optimizer->n_gradients = count;
    if (limit > 0)
        clip_by_norm(optimizer, updates, count, limit);
}
