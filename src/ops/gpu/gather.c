/* Picking rows by index, and combining rows by index. */
#include "kernels/gpu/index/gather.h"
#include "kernels/gpu/index/scatter.h"
#include "ops/array/gather.h"
#include "ops/gpu/copy.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/row_groups.h"
#include "ops/shape.h"

/* ---- Picking. The context is the least index that is allowed. ---- */

static rf_status launch_gather(const rf_gpu_call *call)
{
    const rf_tensor *params = call->args->in, *indices = params + 1, *out = call->args->out;
    rf_gather_axes axes;
    RF_TRY(rf_gather_axes_of(call->args, &axes));
    size_t bytes = (size_t)rf_strided_of(params).strides[axes.axis];
    size_t word = rf_gpu_word_of(bytes | (uintptr_t)params->data | (uintptr_t)out->data);
    const rf_gpu_gather_params p = {
        .params = params->data,
        .indices = indices->data,
        .out = out->data,
        .index_dtype = indices->dtype,
        .least = *(const int64_t *)call->op->context,
        .rows = params->shape.dims[axes.axis],
        .word = word,
        .count = rf_tensor_bytes(out) / word,
        .n_indices = rf_tensor_count(indices),
        .tables = rf_gpu_divisor_of(rf_shape_product(params->shape, axes.batch, axes.axis)),
        .picks =
            rf_gpu_divisor_of(rf_shape_product(indices->shape, axes.batch, indices->shape.rank)),
        .width = rf_gpu_divisor_of(bytes / word),
    };
    return rf_gpu_launch_over(call, &rf_gpu_gather, RF_MAX(p.count, p.n_indices), &p);
}

static rf_status explain_index(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    rf_gather_axes axes;
    RF_TRY(rf_gather_axes_of(call->args, &axes));
    return rf_index_error("index", fault->integer, call->args->in->shape.dims[axes.axis],
                          fault->index);
}

/* ---- Combining. The ids are input 1, and on the host. ---- */

static void prepare_groups(rf_gpu_call *call)
{
    rf_gpu_prepare_row_groups(call, rf_tensor_count(&call->args->in[1]));
}

static rf_status launch_scatter(const rf_gpu_call *call)
{
    const rf_tensor *table = call->args->in, *ids = table + 1, *terms = table + 2;
    const rf_gpu_scatter_function *function = call->op->context;
    rf_gpu_scatter_params p = { *function, table->dtype, !terms->shape.rank, terms->data,
                                .table = table->data };
    RF_TRY(rf_indices_check(ids, table->shape.dims[0], "index"));
    RF_TRY(rf_gpu_group_rows(call, ids, table, &p.rows));
    return rf_gpu_launch_over(call, &rf_gpu_scatter, p.rows.count * p.rows.width.value, &p);
}

static rf_status launch_segment_sum(const rf_gpu_call *call)
{
    const rf_tensor *terms = call->args->in, *ids = terms + 1, *sums = call->args->out;
    rf_gpu_scatter_params p = { RF_SCATTER_SUM, sums->dtype, .terms = terms->data,
                                .table = sums->data };
    RF_TRY(rf_indices_check_from(ids, INT64_MIN, sums->shape.dims[0], "index"));
    RF_TRY(rf_gpu_group_rows(call, ids, sums, &p.rows));
    if (p.rows.count < (size_t)sums->shape.dims[0])
        RF_TRY(rf_gpu_clear(call, sums->data, rf_tensor_bytes(sums)));
    return rf_gpu_launch_over(call, &rf_gpu_scatter, p.rows.count * p.rows.width.value, &p);
}

#define GATHER(least) &(const int64_t){ (least) }, .launch = launch_gather, .explain = explain_index
#define SCATTER(function)                                                                 \
    &(const rf_gpu_scatter_function){ RF_SCATTER_##function }, .prepare = prepare_groups, \
                                                               .launch = launch_scatter

static const rf_gpu_op gather_ops[] = {
    { "Gather", GATHER(0) },
    { "GatherV2", GATHER(0) },
    { "RfGatherOrZero", GATHER(INT64_MIN) },
    { "UnsortedSegmentSum", .host_inputs = 1U << 1, .prepare = prepare_groups,
      .launch = launch_segment_sum },
    { "ScatterUpdate", SCATTER(REPLACE) },
    { "ScatterAdd", SCATTER(ADD) },
    { "ScatterSub", SCATTER(SUBTRACT) },
    { "ScatterMul", SCATTER(MULTIPLY) },
    { "ScatterDiv", SCATTER(DIVIDE), .supports = rf_gpu_makes_floats },
    { "ScatterMin", SCATTER(MINIMUM) },
    { "ScatterMax", SCATTER(MAXIMUM) },
};
RF_REGISTER_GPU_OPS(gather_ops)
