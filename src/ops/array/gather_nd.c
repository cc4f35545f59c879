/* Ops on coordinates, which the last axis of their indices holds. GatherNd picks the slices there,
 * ScatterNd adds slices up there among zeros, and Where finds those of the elements that are not 0.
 */
#include <inttypes.h>
#include <string.h>

#include "kernels/cpu/copy.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/elementwise/loops.h"
#include "ops/array/gather.h"
#include "ops/shape.h"

static const rf_attr_def attr_defs[] = { RF_FIXED(bad_indices_policy, STRING, ""), { 0 } };

static const rf_op_def op_gather_nd, op_scatter_nd;

/* The shape of the slices that `indices` pick from `whole`, taken together. */
static rf_status shape_of_slices(rf_shape whole, rf_shape indices, rf_shape *out)
{
    *out = RF_ANY_SHAPE;
    int64_t depth = indices.rank > 0 ? indices.dims[indices.rank - 1] : RF_UNKNOWN;
    if (indices.rank == 0 || (whole.rank != RF_UNKNOWN && depth > whole.rank))
        return rf_error(RF_ERR_SHAPE, "indices of shape %s hold no coordinates in %s",
                        rf_shape_text(indices).text, rf_shape_text(whole).text);
    if (depth == RF_UNKNOWN)
        return RF_OK;
    indices.rank--;
    return rf_shape_splice(whole, 0, (int)depth, indices, out);
}

static rf_status move_slices(const rf_tensor *whole, const rf_tensor *indices, char *slices,
                             bool into_whole)
{
    int depth = (int)indices->shape.dims[indices->shape.rank - 1];
    size_t count = rf_shape_product(indices->shape, 0, indices->shape.rank - 1);
    size_t width = rf_shape_product(whole->shape, depth, whole->shape.rank),
           bytes = width * rf_dtype_size(whole->dtype);
    rf_loop *add = whole->dtype == RF_BOOL ? rf_loop_logical_or : rf_loop_add;
    for (size_t i = 0, next = 0; i < count; i++) {
        int64_t place = 0;
        for (int axis = 0; axis < depth; axis++) {
            int64_t index = rf_tensor_int(indices, next++), length = whole->shape.dims[axis];
            if (index < 0 || index >= length)
                return rf_error(RF_ERR_ARGUMENT,
                                "index %" PRId64 " is outside [0, %" PRId64
                                "), at position %zu, on axis %d",
                                index, length, i, axis);
            place = place * length + index;
        }
        if (!bytes)
            continue;
        char *there = (char *)whole->data + (size_t)place * bytes, *slice = slices + i * bytes;
        if (into_whole)
            add(&(rf_loop_args){ whole->dtype, width, { there, slice }, there });
        else
            memcpy(slice, there, bytes);
    }
    return RF_OK;
}

/* ---- GatherNd ---- */

static rf_status infer_gather(const rf_infer_args *args)
{
    args->out[0].dtype = args->in[0].dtype;
    return shape_of_slices(args->in[0].shape, args->in[1].shape, &args->out[0].shape);
}

static rf_status compute_gather(const rf_kernel_args *args)
{
    return move_slices(&args->in[0], &args->in[1], args->out[0].data, false);
}

static void gather_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value indices = rf_cast(g, args->in[1], RF_INT64), shape = rf_shape_of(g, args->in[0]);
    args->dx[0] = rf_graph_add(g, &op_scatter_nd, NULL, RF_LIST(indices, args->dy[0], shape), NULL);
}

static const rf_op_def op_gather_nd = {
    .name = "GatherNd",
    .symbol = "gather_nd",
    .inputs = { { "params", "Tparams", RF_ANY_DTYPE, 0 },
                { "indices", "Tindices", RF_ANY_INDICES, 0 } },
    .n_outputs = 1,
    .attrs = attr_defs,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_gather,
    .compute = compute_gather,
    .gradient = gather_gradient,
};
RF_REGISTER_OP(op_gather_nd)

/* ---- ScatterNd ---- */

static rf_status infer_scatter(const rf_infer_args *args)
{
    rf_shape slices;
    args->out[0].dtype = args->in[1].dtype;
    RF_TRY(rf_shape_read_sizes(&args->in[2], "shape", &args->out[0].shape));
    RF_TRY(shape_of_slices(args->out[0].shape, args->in[0].shape, &slices));
    return rf_check_input_shape(slices, args, 1);
}

static rf_status compute_scatter(const rf_kernel_args *args)
{
    rf_fill_tensor(&args->out[0], NULL);
    return move_slices(&args->out[0], &args->in[0], args->in[1].data, true);
}

static void scatter_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[1] = rf_graph_add(g, &op_gather_nd, NULL, RF_LIST(args->dy[0], args->in[0]), NULL);
}

static const rf_op_def op_scatter_nd = {
    .name = "ScatterNd",
    .symbol = "scatter_nd",
    .inputs = { { "indices", "Tindices", RF_INDICES, 0 },
                { "updates", "T", RF_C_DTYPES, 0 },
                { "shape", "Tindices", RF_INDICES, RF_INPUT_CONST } },
    .n_outputs = 1,
    .attrs = attr_defs,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_scatter,
    .compute = compute_scatter,
    .gradient = scatter_gradient,
};
RF_REGISTER_OP(op_scatter_nd)

/* ---- Where ---- */

static bool is_set(const rf_tensor *x, size_t index)
{
    RF_FOR_C_DTYPES(x->dtype, return ((const element *)x->data)[index] != 0);
    return false;
}

static rf_status infer_where(const rf_infer_args *args)
{
    const rf_tensor *x = &args->in[0];
    if (x->shape.rank == 0)
        return rf_error(RF_ERR_UNSUPPORTED, "the input is a scalar, which has no coordinates");
    int64_t found = x->data ? 0 : RF_UNKNOWN;
    for (size_t i = 0, count = x->data ? rf_tensor_count(x) : 0; i < count; i++)
        found += is_set(x, i);
    args->out[0] = (rf_tensor){ RF_INT64, RF_SHAPE(found, x->shape.rank), NULL };
    return RF_OK;
}

static rf_status compute_where(const rf_kernel_args *args)
{
    const rf_tensor *x = &args->in[0];
    int64_t *coordinates = args->out[0].data;
    for (size_t i = 0, count = rf_tensor_count(x); i < count; i++) {
        if (!is_set(x, i))
            continue;
        int64_t rest = (int64_t)i;
        for (int axis = x->shape.rank - 1; axis >= 0; rest /= x->shape.dims[axis--])
            coordinates[axis] = rest % x->shape.dims[axis];
        coordinates += x->shape.rank;
    }
    return RF_OK;
}

static const rf_op_def op_where = {
    .name = "Where",
    .symbol = "where",
    .inputs = { { "input", "T", RF_C_DTYPES, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_where,
    .most_rows = rf_count_input_0,
    .compute = compute_where,
};
RF_REGISTER_OP(op_where)
