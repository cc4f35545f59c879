/* GatherV2 picks slices by index, and UnsortedSegmentSum adds slices up by index, so each is the
 * other's gradient. Both refuse an index out of range, even a negative one. */
#include "ops/gather.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/copy.h"
#include "kernels/rows.h"
#include "ops/shape.h"
#include "ops/transpose.h"

/* A large table's rows are seldom in the cache, so we ask for the start of each before its turn. */
#define PREFETCH_ROWS 16
#define PREFETCH_BYTES 512

int64_t rf_count_input_0(const void *attrs, const rf_tensor *in)
{
    (void)attrs;
    return rf_shape_count(in[0].shape);
}

int64_t rf_count_input_1(const void *attrs, const rf_tensor *in)
{
    return rf_count_input_0(attrs, in + 1);
}

/* ---- UnsortedSegmentSum. If the run computes num_segments, that may be at most one per id. ----
 */

static rf_status infer_segment_sum(const rf_infer_args *args)
{
    rf_shape data = args->in[0].shape, ids = args->in[1].shape, leading = data;
    int64_t segments = args->in[2].data ? rf_tensor_int(&args->in[2], 0) : RF_UNKNOWN;
    if (args->in[2].data && segments < 0)
        return rf_error(RF_ERR_SHAPE, "num_segments is %" PRId64 ", expected at least 0", segments);
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_ANY_SHAPE, NULL };
    if (ids.rank == RF_UNKNOWN)
        return RF_OK;
    leading.rank = RF_MIN(data.rank, ids.rank);
    if (!rf_shape_merge(leading, ids, NULL))
        return rf_error(RF_ERR_SHAPE,
                        "data has shape %s, which must start with that of the ids, %s",
                        rf_shape_text(data).text, rf_shape_text(ids).text);
    return rf_shape_splice(data, 0, ids.rank, RF_SHAPE(segments), &args->out[0].shape);
}

static rf_status compute_segment_sum(const rf_kernel_args *args)
{
    const rf_tensor *ids = &args->in[1], *sums = &args->out[0];
    RF_TRY(rf_indices_check(ids, sums->shape.dims[0], "index"));
    rf_fill_tensor(sums, NULL);

    size_t width = rf_shape_product(sums->shape, 1, sums->shape.rank);
    size_t bytes = rf_tensor_row_bytes(sums), count = bytes ? rf_tensor_count(ids) : 0;
    for (size_t i = 0; i < count; i++) {
        char *sum = (char *)sums->data + (size_t)rf_tensor_int(ids, i) * bytes;
        rf_add_to_rows((rf_block){ sums->dtype, 1, width, width }, sum, sum,
                       (const char *)args->in[0].data + i * bytes, false);
    }
    return RF_OK;
}

static void segment_sum_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_gather(g, args->dy[0], args->in[1], 0);
}

const rf_op_def rf_op_segment_sum = {
    .name = "UnsortedSegmentSum",
    .symbol = "unsorted_segment_sum",
    .inputs = { { "data", "T", RF_NUMBERS, 0 },
                { "segment_ids", "Tindices", RF_INDICES, 0 },
                { "num_segments", "Tnumsegments", RF_INDICES, RF_INPUT_CONST | RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_segment_sum,
    .most_rows = rf_count_input_1,
    .compute = compute_segment_sum,
    .gradient = segment_sum_gradient,
};
RF_REGISTER_OP(rf_op_segment_sum)

/* ---- GatherV2 ---- */

typedef struct {
    int64_t batch_dims;
} gather_attrs;

static const rf_attr_def gather_attr_defs[] = {
    RF_DEFAULT(gather_attrs, batch_dims, INT, 0),
    { 0 },
};

static rf_status infer_gather(const rf_infer_args *args)
{
    int64_t batch_dims = ((const gather_attrs *)args->attrs)->batch_dims;
    if (batch_dims)
        return rf_error(RF_ERR_UNSUPPORTED, "batch_dims is %" PRId64 "; only 0 is supported",
                        batch_dims);
    rf_shape params = args->in[0].shape;
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_ANY_SHAPE, NULL };
    if (params.rank == RF_UNKNOWN || !args->in[2].data)
        return RF_OK;
    int axis;
    RF_TRY(rf_axis_resolve(rf_tensor_int(&args->in[2], 0), params.rank, &axis));
    return rf_shape_splice(params, axis, 1, args->in[1].shape, &args->out[0].shape);
}

static rf_status compute_gather(const rf_kernel_args *args)
{
    const rf_tensor *indices = &args->in[1];
    rf_shape shape = args->in[0].shape;
    int axis;
    RF_TRY(rf_axis_resolve(rf_tensor_int(&args->in[2], 0), shape.rank, &axis));
    RF_TRY(rf_indices_check(indices, shape.dims[axis], "index"));
    if (!rf_tensor_count(&args->out[0]))
        return RF_OK;

    size_t tables = rf_shape_product(shape, 0, axis), count = rf_tensor_count(indices);
    size_t bytes = rf_strided_of(&args->in[0]).strides[axis];
    const char *table = args->in[0].data;
    char *out = args->out[0].data;
    for (size_t t = 0; t < tables; t++, table += (size_t)shape.dims[axis] * bytes) {
        for (size_t i = 0; i < count; i++, out += bytes) {
            size_t ahead = (size_t)rf_tensor_int(indices, RF_MIN(i + PREFETCH_ROWS, count - 1));
            for (size_t at = 0; at < RF_MIN(bytes, PREFETCH_BYTES); at += RF_ALIGNMENT)
                __builtin_prefetch(table + ahead * bytes + at);
            memcpy(out, table + (size_t)rf_tensor_int(indices, i) * bytes, bytes);
        }
    }
    return RF_OK;
}

static bool is_constant_zero(const rf_tensor *scalar)
{
    return scalar && scalar->data && rf_tensor_int(scalar, 0) == 0;
}

static void gather_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value params = args->in[0], indices = args->in[1], axis = args->in[2], dy = args->dy[0];
    bool along_first = is_constant_zero(rf_graph_tensor(g, axis));
    if (!along_first) { /* segments are leading axes, so the indices' axes go there and back */
        axis = rf_cast(g, axis, RF_INT64);
        axis = rf_floor_mod(g, axis, rf_rank_of(g, params));
        dy = rf_axes_to_front(g, dy, axis, rf_add(g, axis, rf_rank_of(g, indices)));
    }
    rf_value length = rf_gather(g, rf_shape_of(g, params), axis, 0);
    args->dx[0] = rf_graph_add(g, &rf_op_segment_sum, NULL, RF_LIST(dy, indices, length), NULL);
    if (!along_first) {
        rf_value one = rf_scalar(g, RF_INT64, 1);
        args->dx[0] = rf_axes_to_front(g, args->dx[0], one, rf_add(g, axis, one));
    }
}

const rf_op_def rf_op_gather = {
    .name = "GatherV2",
    .symbol = "gather",
    .inputs = { { "params", "Tparams", RF_ANY_DTYPE, 0 },
                { "indices", "Tindices", RF_INDICES, 0 },
                { "axis", "Taxis", RF_INDICES, RF_INPUT_CONST | RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .attrs = gather_attr_defs,
    .attrs_size = sizeof(gather_attrs),
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_gather,
    .compute = compute_gather,
    .gradient = gather_gradient,
};
RF_REGISTER_OP(rf_op_gather)

bool rf_node_is_lookup(const rf_node *node)
{
    return node->def == &rf_op_gather && rf_node_is(node->in[0].node, RF_OP_VARIABLE) &&
           is_constant_zero(rf_edge_tensor(node->in[2]));
}

rf_value rf_gather(rf_graph *g, rf_value x, rf_value indices, int axis)
{
    rf_value along = rf_scalar(g, RF_INT32, axis);
    return rf_graph_add(g, &rf_op_gather, NULL, RF_LIST(x, indices, along), NULL);
}
