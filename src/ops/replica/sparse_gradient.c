/* rf_gradients() gives a table's gradient in its dense form: the looked-up rows' gradients, summed
 * into a table of zeros. An optimizer reaches past that sum, which no plan then needs. */
#include "ops/replica/sparse_gradient.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/index/gather_scatter.h"
#include "kernels/cpu/index/id_map.h"
#include "ops/array/gather.h"
#include "ops/shape.h"
#include "ops/state/table.h"
#include "ops/state/variable.h"
#include "rankflow/custom_op.h"

/* ---- Finding the rows ---- */

static bool is_lookup_gradient(const rf_node *node)
{
    return (node->def == &rf_op_segment_sum || node->def == &rf_op_lookup_gradient) &&
           rf_edge_tensor(node->in[1])->shape.rank != RF_UNKNOWN;
}

/* Gives one lookup's ids as a vector, with a row of `values` for each. */
static void flatten(rf_graph *g, const rf_node *sum, rf_value *values, rf_value *ids)
{
    *values = rf_edge_value(g, sum->in[0]);
    *ids = rf_edge_value(g, sum->in[1]);
    if (rf_value_shape(*ids).rank != 1) {
        *values = rf_reshape(g, *values, rf_shape_with_rows(sum->out[0].shape, RF_UNKNOWN));
        *ids = rf_reshape(g, *ids, RF_SHAPE(RF_UNKNOWN));
    }
    if (rf_value_dtype(*ids) != RF_INT64)
        *ids = rf_cast(g, *ids, RF_INT64);
}

static rf_slices sum_by_id(rf_graph *g, const rf_edge *lookups, size_t count)
{
    rf_value *values = rf_pool_alloc(&g->pool, 2 * count, sizeof *values);
    if (!values)
        return (rf_slices){ rf_graph_fail(g, RF_ERR_MEMORY), RF_NONE };
    rf_value *ids = values + count;
    for (size_t i = 0; i < count; i++)
        flatten(g, lookups[i].node, &values[i], &ids[i]);
    if (count > 1) {
        values[0] = rf_concat(g, values, count, 0);
        ids[0] = rf_concat(g, ids, count, 0);
    }
    rf_value places, distinct = rf_unique(g, ids[0], &places), length = rf_size(g, distinct);
    rf_value sums =
        rf_graph_add(g, &rf_op_segment_sum, NULL, RF_LIST(values[0], places, length), NULL);
    return (rf_slices){ sums, distinct };
}

rf_slices rf_slices_of(rf_graph *g, rf_value variable, rf_value gradient)
{
    rf_slices slices = { gradient, RF_NONE };
    g = rf_graph_building(g);
    const rf_node *table = g ? rf_variable_node(g, variable) : NULL;
    const rf_tensor *dense = table ? rf_graph_tensor(g, gradient) : NULL;
    if (!dense || !rf_node_is_table(table) || !rf_shape_equal(dense->shape, table->out[0].shape))
        return slices;

    rf_edge all = { g->nodes.at[gradient.node], gradient.output };
    bool is_shared = strcmp(all.node->def->name, "AddN") == 0;
    const rf_edge *terms = is_shared ? all.node->in : &all;
    size_t count = is_shared ? all.node->n_in : 1;
    for (size_t i = 0; i < count; i++)
        if (!is_lookup_gradient(terms[i].node))
            return slices;
    RF_WITH (rf_scope_name(g, "rows"))
        slices = sum_by_id(g, terms, count);
    return slices;
}

/* ---- RfReplicaSparseMean ----
 *
 * Workers' batches differ in size, so no worker's plan can bound the union of their ids. Each gets
 * back those of its own ids that no earlier worker has, which its own batch does bound. */

enum {
    VALUES,
    IDS,
    WEIGHT
};

static rf_status infer_mean(const rf_infer_args *args)
{
    rf_shape values = args->in[VALUES].shape, ids = args->in[IDS].shape;
    if (values.rank < 1 || !rf_shape_merge(ids, RF_SHAPE(values.dims[0]), NULL))
        return rf_error(RF_ERR_SHAPE, "values has shape %s and ids %s, expected one row per id",
                        rf_shape_text(values).text, rf_shape_text(ids).text);
    args->out[VALUES] =
        (rf_tensor){ args->in[VALUES].dtype, rf_shape_with_rows(values, RF_UNKNOWN), NULL };
    args->out[IDS] = (rf_tensor){ RF_INT64, RF_SHAPE(RF_UNKNOWN), NULL };
    return RF_OK;
}

/* Lies in the scratch of the worker that has the most ids, which must do for all workers' ids. */
typedef struct {
    rf_id_map numbers;
    void **sums;            /* by an id's number */
    rf_row_target *targets; /* for the rows of one worker */
} merger;

static size_t mean_scratch_bytes(const rf_kernel_args *args)
{
    size_t own = rf_tensor_count(&args->in[IDS]), all = args->n_workers * own;
    return own * sizeof(rf_row_target) + all * sizeof(void *) + rf_id_map_bytes(all);
}

static merger merger_in(const rf_kernel_args *largest, size_t n_ids)
{
    rf_row_target *targets = largest->scratch;
    void **sums = (void **)(targets + rf_tensor_count(&largest->in[IDS]));
    return (merger){ rf_id_map_empty(sums + n_ids, n_ids), sums, targets };
}

static double weight_of(const rf_kernel_args *call)
{
    return *(const double *)call->in[WEIGHT].data;
}

static void add_worker(merger *m, const rf_kernel_args *own, double share)
{
    const int64_t *ids = own->in[IDS].data;
    size_t bytes = rf_tensor_row_bytes(&own->in[VALUES]), before = m->numbers.count;
    size_t count = share > 0 ? rf_tensor_count(&own->in[IDS]) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t next = m->numbers.count;
        m->sums[next] = (char *)own->out[VALUES].data + (next - before) * bytes; /* if it is new */
        size_t number = rf_id_map_number(&m->numbers, ids[i]);
        m->targets[i] = (rf_row_target){ m->sums[number], number == next };
    }
    size_t n_first = m->numbers.count - before;
    own->out[VALUES].shape.dims[0] = own->out[IDS].shape.dims[0] = (int64_t)n_first;
    if (!count)
        return;
    memcpy(own->out[IDS].data, m->numbers.ids + before, n_first * sizeof *ids);
    rf_add_scaled_rows(&own->in[VALUES], share, m->targets);
}

rf_status rf_sparse_totals_of(const rf_kernel_args *args, rf_sparse_totals *out)
{
    *out = (rf_sparse_totals){ .largest = args->calls[0] };
    for (size_t w = 0; w < args->n_workers; w++) {
        const rf_kernel_args *call = args->calls[w];
        if (weight_of(call) < 0 || !isfinite(weight_of(call)))
            return rf_error(RF_ERR_NUMERIC, "worker %zu gave the weight %g", w, weight_of(call));
        out->weight += weight_of(call);
        out->ids += rf_tensor_count(&call->in[IDS]);
        if (rf_tensor_count(&call->in[IDS]) > rf_tensor_count(&out->largest->in[IDS]))
            out->largest = call;
    }
    return RF_OK;
}

double rf_sparse_share_of(const rf_kernel_args *own, const rf_sparse_totals *all)
{
    return all->weight > 0 ? weight_of(own) / all->weight : 0;
}

static rf_status compute_mean(const rf_kernel_args *args)
{
    rf_sparse_totals all;
    RF_TRY(rf_sparse_totals_of(args, &all));
    merger m = merger_in(all.largest, all.ids);
    for (size_t w = 0; w < args->n_workers; w++)
        add_worker(&m, args->calls[w], rf_sparse_share_of(args->calls[w], &all));
    return RF_OK;
}

static const rf_op_def op_sparse_mean = {
    .name = "RfReplicaSparseMean",
    .label = "replica_sparse_mean",
    .symbol = "replica_sparse_mean",
    .inputs = { { "values", "T", RF_FLOATS, 0 },
                { "ids", NULL, RF_ONLY(RF_INT64), RF_INPUT_IDS },
                { "weight", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_SCALAR } },
    .n_outputs = 2,
    .flags = RF_OP_JOINT,
    .infer = infer_mean,
    .most_rows = rf_count_input_1,
    .scratch_bytes = mean_scratch_bytes,
    .compute = compute_mean,
};
RF_REGISTER_OP(op_sparse_mean)

rf_slices rf_slices_replica_mean(rf_graph *g, rf_value variable, rf_slices gradient,
                                 rf_value weight)
{
    rf_slices mean = { RF_NONE, RF_NONE };
    RF_WITH (rf_scope_colocate(g, variable)) {
        if (rf_value_is_valid(gradient.ids)) {
            mean.values = rf_graph_add(g, &op_sparse_mean, NULL,
                                       RF_LIST(gradient.values, gradient.ids, weight), NULL);
            mean.ids = rf_value_output(mean.values, IDS);
        } else {
            mean.values = rf_replica_mean(g, gradient.values, weight);
        }
    }
    return mean;
}
