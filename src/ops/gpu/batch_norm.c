/* FusedBatchNorm and its gradient, and their forms for a batch that the workers share. */
#include "kernels/gpu/reduce/batch_norm.h"
#include "kernels/cpu/reduce/bias.h"
#include "ops/gpu/data_format.h"
#include "ops/gpu/layout.h"
#include "ops/gpu/reduce.h"

/* The inputs of the forward ops, and of the others. */
enum {
    X,
    SCALE,
    OFFSET,
    MEAN,
    VARIANCE,
    TOTALS
};
enum {
    DY,
    BACK_X,
    BACK_SCALE,
    BACK_MEAN,
    BACK_VARIANCE,
    BACK_SUMS
};

enum {
    Y,
    NEW_MEAN,
    NEW_VARIANCE,
    USED_MEAN,
    USED_VARIANCE,
    RESERVED
};

/* The scratch has that of a reduction, then these vectors of doubles, and then the partial sums. */
enum {
    SLOPE,
    INTERCEPT,
    GAIN,
    SUMS,
    PARTIAL_SUMS = SUMS + 2
};

static rf_gpu_norm_sums_params lay_out(const rf_tensor *x, const void *dy)
{
    rf_block block = rf_block_of(x);
    rf_gpu_groups groups = rf_gpu_groups_down_columns(block.rows, block.columns);
    return (rf_gpu_norm_sums_params){
        .in = { x->dtype, block.rows, rf_gpu_divisor_of(block.columns), x->data, dy },
        .splits = rf_gpu_splits(groups, block.columns, block.rows),
        .tiles = rf_gpu_divisor_of(rf_gpu_tiles(groups, block.columns)),
        .groups = groups,
    };
}

static size_t offset_of(const rf_gpu_norm_sums_params *p, size_t vector)
{
    size_t columns = p->in.columns.value;
    return rf_gpu_reduce_scratch_bytes(2 * p->splits * columns) + vector * columns * sizeof(double);
}

static void *vector_of(const rf_gpu_call *call, const rf_gpu_norm_sums_params *p, size_t vector)
{
    return (char *)call->args->scratch + offset_of(p, vector);
}

static void prepare(rf_gpu_call *call)
{
    rf_gpu_norm_sums_params p = lay_out(call->args->in, NULL);
    call->scratch_bytes = offset_of(&p, PARTIAL_SUMS + 2 * p.splits);
}

/* Sets `sums`, which is [2, columns]. */
static rf_status sum_columns(const rf_gpu_call *call, rf_gpu_norm_sums_params p, const void *centre,
                             double *sums)
{
    p.centre = centre;
    p.sums = p.splits > 1 ? vector_of(call, &p, PARTIAL_SUMS) : sums;
    RF_TRY(rf_gpu_launch(call, &rf_gpu_norm_sums, p.tiles.value * p.splits, &p));
    if (p.splits == 1)
        return RF_OK;
    int64_t length = 2 * (int64_t)p.in.columns.value;
    const rf_tensor partial = { RF_FLOAT64, RF_SHAPE((int64_t)p.splits, length), p.sums };
    return rf_gpu_reduce_axes(call, RF_REDUCE_SUM, &partial, 1U << 0,
                              &(rf_tensor){ RF_FLOAT64, RF_SHAPE(length), sums });
}

static double real_attr(const rf_gpu_call *call, const char *name)
{
    return rf_attrs_find(call->node->attrs, name)->as.real;
}

static bool is_training(const rf_gpu_call *call)
{
    return rf_attrs_int(call->node->attrs, "is_training", true);
}

static rf_status apply(const rf_gpu_call *call, const rf_gpu_norm_map_params *map)
{
    return rf_gpu_launch_over(call, &rf_gpu_norm_map, map->in.rows * map->in.columns.value, map);
}

/* ---- Forward. Sums are measured from the first row, so a large mean cannot swamp a variance. ----
 */

static rf_status launch_totals(const rf_gpu_call *call)
{
    rf_gpu_norm_sums_params sums = lay_out(call->args->in, NULL);
    double *own = vector_of(call, &sums, SUMS);
    RF_TRY(sum_columns(call, sums, sums.in.x, own));
    const rf_gpu_norm_totals_params p = { sums.in, own, call->args->out->data };
    return rf_gpu_launch_over(call, &rf_gpu_norm_totals, p.in.columns.value, &p);
}

static rf_status launch_forward(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in, *out = call->args->out;
    rf_gpu_norm_sums_params sums = lay_out(&in[X], NULL);
    const double *totals = call->args->n_in > TOTALS ? in[TOTALS].data : NULL;
    double *own =
        call->args->n_in <= TOTALS && is_training(call) ? vector_of(call, &sums, SUMS) : NULL;
    if (own)
        RF_TRY(sum_columns(call, sums, sums.in.x, own));
    const rf_gpu_norm_forward_params p = {
        .in = sums.in,
        .epsilon = real_attr(call, "epsilon"),
        .factor = real_attr(call, "exponential_avg_factor"),
        .sums = own,
        .totals = totals,
        .scale = in[SCALE].data,
        .old_mean = in[MEAN].data,
        .old_variance = in[VARIANCE].data,
        .new_mean = out[NEW_MEAN].data,
        .new_variance = out[NEW_VARIANCE].data,
        .mean = out[USED_MEAN].data,
        .variance = out[USED_VARIANCE].data,
        .slope = vector_of(call, &sums, SLOPE),
        .reserved = call->args->n_out > RESERVED ? out[RESERVED].data : NULL,
    };
    RF_TRY(rf_gpu_launch_over(call, &rf_gpu_norm_forward, RF_MAX(p.in.columns.value, 1), &p));
    return apply(call, &(rf_gpu_norm_map_params){ p.in, p.mean, p.slope, in[OFFSET].data, NULL,
                                                  out[Y].data });
}

/* ---- Backward ---- */

static rf_status launch_sums(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in;
    return sum_columns(call, lay_out(&in[BACK_X], in[DY].data), in[BACK_MEAN].data,
                       call->args->out->data);
}

/* `given` is the sums of all workers, or NULL to take them here. */
static rf_status backward(const rf_gpu_call *call, const double *given)
{
    const rf_tensor *in = call->args->in, *out = call->args->out;
    rf_gpu_norm_sums_params sums = lay_out(&in[BACK_X], in[DY].data);
    if (!given)
        RF_TRY(sum_columns(call, sums, in[BACK_MEAN].data, vector_of(call, &sums, SUMS)));
    const rf_gpu_norm_backward_params p = {
        .map = {
            .in = sums.in,
            .mean = in[BACK_MEAN].data,
            .slope = given || is_training(call) ? vector_of(call, &sums, SLOPE) : NULL,
            .intercept = vector_of(call, &sums, INTERCEPT),
            .gain = vector_of(call, &sums, GAIN),
            .out = out[X].data,
        },
        .epsilon = real_attr(call, "epsilon"),
        .sums = given ? given : vector_of(call, &sums, SUMS),
        .scale = in[BACK_SCALE].data,
        .variance = in[BACK_VARIANCE].data,
        .dscale = out[SCALE].data,
        .doffset = out[OFFSET].data,
    };
    RF_TRY(rf_gpu_launch_over(call, &rf_gpu_norm_backward, sums.in.columns.value, &p));
    return apply(call, &p.map);
}

static rf_status launch_backward(const rf_gpu_call *call)
{
    return backward(call, NULL);
}

static rf_status launch_sync_backward(const rf_gpu_call *call)
{
    return backward(call, call->args->in[BACK_SUMS].data);
}

static const rf_gpu_op batch_norm_ops[] = {
    { "FusedBatchNorm", RF_GPU_IMAGE_OP(prepare, launch_forward) },
    { "FusedBatchNormV2", RF_GPU_IMAGE_OP(prepare, launch_forward) },
    { "FusedBatchNormV3", RF_GPU_IMAGE_OP(prepare, launch_forward) },
    { "FusedBatchNormGrad", RF_GPU_IMAGE_OP(prepare, launch_backward) },
    { "FusedBatchNormGradV2", RF_GPU_IMAGE_OP(prepare, launch_backward) },
    { "FusedBatchNormGradV3", RF_GPU_IMAGE_OP(prepare, launch_backward) },
    { "RfBatchNormTotals", RF_GPU_IMAGE_OP(prepare, launch_totals) },
    { "RfSyncBatchNorm", RF_GPU_IMAGE_OP(prepare, launch_forward) },
    { "RfSyncBatchNormSums", RF_GPU_IMAGE_OP(prepare, launch_sums) },
    { "RfSyncBatchNormGrad", RF_GPU_IMAGE_OP(prepare, launch_sync_backward) },
};
RF_REGISTER_GPU_OPS(batch_norm_ops)
