/* Evaluates the loss for a small and a large batch of one example, repeated. Only what follows the
 * reductions over the batch is computed, from made-up values for them and for all that the batch
 * does not affect. So it takes no data, and no time or memory that grows with the model. */
#include "train/model/imported/loss_scaling.h"

#include <math.h>

#include "rankflow/debug.h"

#define TOLERANCE 1e-5 /* relative; float32 rounds a few times on the way */

typedef struct {
    const rf_sized_paths *sized;
    const rf_coupling *coupling;
    size_t which;       /* of the batch sizes */
    rf_graph *g;        /* owns the values */
    rf_tensor **values; /* by the path's node, then by output; NULL until they are needed */
} evaluation;

/* Positive, so that roots and logarithms exist, and unlike other nodes', so that none cancel. */
static rf_status make_up(const evaluation *e, const rf_node *node, rf_tensor *value)
{
    bool is_sum = e->coupling->of[node->id].combination == RF_COMBINATION_SUM;
    double terms = is_sum ? (double)rf_batch_sizes[e->which] : 1;
    double term = 0.25 + fmod(node->id * 0.618034, 0.5);
    rf_value one = rf_scalar(e->g, value->dtype,
                             value->dtype == RF_BOOL                             ? 1
                             : rf_dtype_in(value->dtype, RF_INEXACT | RF_HALVES) ? terms * term
                             : rf_dtype_in(value->dtype, RF_INDICES)             ? terms
                                                                                 : 1);
    rf_tensor element;
    RF_TRY(rf_value_constant(one, &element));
    size_t size = rf_dtype_size(value->dtype), count = rf_tensor_count(value);
    char *data = value->data = rf_pool_alloc(&e->g->pool, count, size);
    for (size_t i = 0; data && i < count * size; i++)
        data[i] = ((const char *)element.data)[i % size];
    return data ? RF_OK : RF_ERR_MEMORY;
}

static rf_status start_node(const evaluation *e, const rf_node *node)
{
    rf_tensor *values = rf_pool_alloc(&e->g->pool, node->n_out, sizeof *values);
    for (size_t i = 0; values && i < node->n_out; i++)
        values[i] = *rf_sized_tensor(e->sized, e->which, (rf_edge){ (rf_node *)node, (int)i });
    e->values[node->id] = values;
    return values ? RF_OK : RF_ERR_MEMORY;
}

static rf_status value_of(const evaluation *e, rf_edge edge, rf_tensor *out)
{
    RF_TRY(e->values[edge.node->id] ? RF_OK : start_node(e, edge.node));
    rf_tensor *value = &e->values[edge.node->id][edge.index];
    RF_TRY(value->data ? RF_OK : make_up(e, edge.node, value));
    *out = *value;
    return RF_OK;
}

static bool has_known_shape(const evaluation *e, rf_edge edge)
{
    return rf_shape_is_known(rf_sized_tensor(e->sized, e->which, edge)->shape);
}

static bool follows_reductions(const evaluation *e, const rf_node *node)
{
    rf_coupled_node facts = e->coupling->of[node->id];
    if (!facts.is_mixed || facts.is_per_example || !node->n_out || rf_op_def_writes(node->def) ||
        (!node->def->compute && !rf_node_is(node, RF_OP_VIEW)))
        return false;
    for (size_t i = 0; i < node->n_in; i++) {
        rf_coupled_node in = e->coupling->of[node->in[i].node->id];
        if (in.is_per_example || !has_known_shape(e, node->in[i]))
            return false;
    }
    return has_known_shape(e, (rf_edge){ (rf_node *)node, 0 });
}

static rf_status evaluate(const evaluation *e, const rf_node *node)
{
    rf_tensor *in = rf_pool_alloc(&e->g->pool, node->n_in, sizeof *in);
    RF_TRY(in ? start_node(e, node) : RF_ERR_MEMORY);
    for (size_t i = 0; i < node->n_in; i++)
        RF_TRY(value_of(e, node->in[i], &in[i]));
    rf_status status = rf_node_evaluate(e->g, node, in, e->values[node->id]);
    if (status != RF_OK && status != RF_ERR_MEMORY) /* a made-up index may be out of range */
        return start_node(e, node);
    return status;
}

/* Whether the tensor is `factor` times as large for the large batch. */
static rf_status compare(const evaluation *both, rf_edge edge, double factor, bool *agrees)
{
    rf_tensor a, b;
    RF_TRY(value_of(&both[RF_SMALL_BATCH], edge, &a));
    RF_TRY(value_of(&both[RF_LARGE_BATCH], edge, &b));
    *agrees = true;
    for (int64_t i = 0; rf_dtype_in(a.dtype, RF_ANY_FLOATS) && i < rf_shape_count(a.shape); i++) {
        double expected = factor * rf_tensor_at(&a, i), got = rf_tensor_at(&b, i);
        *agrees &= isnan(expected) ? isnan(got) : fabs(got - expected) <= TOLERANCE * fabs(got);
    }
    return RF_OK;
}

/* An example's own terms are made up, so they must not change with the batch, as x / size does. */
static rf_status check_terms(const rf_graph *g, const evaluation *both, bool *are_steady)
{
    const rf_coupled_node *of = both->coupling->of;
    *are_steady = true;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const rf_node *node = g->nodes.at[id];
        for (size_t i = 0; of[id].is_per_example && *are_steady && i < node->n_in; i++) {
            rf_coupled_node in = of[node->in[i].node->id];
            if (in.is_mixed && !in.is_per_example && has_known_shape(both, node->in[i]))
                RF_TRY(compare(both, node->in[i], 1, are_steady));
        }
    }
    return RF_OK;
}

rf_status rf_loss_scaling_measure(const rf_graph_path *path, const rf_sized_paths *sized,
                                  const rf_coupling *coupling, rf_loss_scaling *out)
{
    const rf_graph *g = path->graph;
    evaluation both[RF_SIZED_PATHS];
    for (size_t which = 0; which < RF_SIZED_PATHS; which++) {
        rf_graph *copy = sized->copies[which].to;
        evaluation *e = &both[which];
        *e = (evaluation){ sized, coupling, which, copy,
                           rf_pool_alloc(&copy->pool, g->nodes.count, sizeof(rf_tensor *)) };
        if (!e->values)
            return RF_ERR_MEMORY;
        for (size_t id = 0; id < g->nodes.count; id++)
            if (follows_reductions(e, g->nodes.at[id]))
                RF_TRY(evaluate(e, g->nodes.at[id]));
    }
    double growth = (double)rf_batch_sizes[RF_LARGE_BATCH] / (double)rf_batch_sizes[RF_SMALL_BATCH];
    bool are_steady, is_mean, is_sum;
    RF_TRY(check_terms(g, both, &are_steady));
    RF_TRY(compare(both, path->wanted[RF_PATH_LOSS], 1, &is_mean));
    RF_TRY(compare(both, path->wanted[RF_PATH_LOSS], growth, &is_sum));
    /* Both hold for a loss of 0 or NaN, which tells nothing. */
    *out = !are_steady || is_mean == is_sum ? RF_SCALES_OTHERWISE
           : is_mean                        ? RF_SCALES_AS_MEAN
                                            : RF_SCALES_AS_SUM;
    return RF_OK;
}
