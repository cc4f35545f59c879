/* Reductions over axes. Where there are few results, a first pass leaves several partial ones for
 * each in the scratch, and a second combines those. */
#include "ops/gpu/reduce.h"

#include "kernels/gpu/reduce/reduce.h"
#include "ops/gpu/copy.h"
#include "ops/gpu/layout.h"
#include "ops/shape.h"

size_t rf_gpu_reduce_scratch_bytes(size_t elements)
{
    return rf_gpu_most_partial_results(elements) * sizeof(rf_gpu_candidate);
}

void rf_gpu_prepare_reduction(rf_gpu_call *call)
{
    call->scratch_bytes = rf_gpu_reduce_scratch_bytes(rf_tensor_count(call->args->in));
}

/* Sets the layouts, the groups and the tiles. */
static void lay_out(rf_gpu_reduce_params *p, rf_shape shape, unsigned axes)
{
    p->outputs = p->terms = RF_GPU_NO_AXES;
    ptrdiff_t stride = 1;
    for (int i = shape.rank - 1; i >= 0; stride *= shape.dims[i--])
        rf_gpu_layout_append(axes >> i & 1 ? &p->terms : &p->outputs, (size_t)shape.dims[i],
                             (rf_gpu_offsets){ { stride } });
    const rf_gpu_axis *columns = &p->outputs.axes[0];
    p->groups = columns->strides.of[0] == 1
                    ? rf_gpu_groups_down_columns(p->terms.count, columns->length.value)
                    : rf_gpu_groups_along_rows(p->terms.count);
    p->tiles = rf_gpu_divisor_of(rf_gpu_tiles(p->groups, p->outputs.count));
}

/* x has elements. Each result is divided by `divisor`. */
static rf_status reduce(const rf_gpu_call *call, rf_gpu_reduction reduction, const rf_tensor *x,
                        unsigned axes, size_t divisor, const rf_tensor *out)
{
    bool finds = reduction == RF_GPU_ARG_MAX || reduction == RF_GPU_ARG_MIN;
    const rf_gpu_kernel *kernel = finds ? &rf_gpu_find : &rf_gpu_reduce;
    rf_gpu_reduce_params p = { reduction, x->dtype, .x = x->data, .divisor = 1 };
    lay_out(&p, x->shape, axes);
    p.splits = rf_gpu_splits(p.groups, p.outputs.count, p.terms.count);
    if (p.splits > 1) {
        p.out = call->args->scratch;
        p.out_dtype = finds                              ? RF_GPU_CANDIDATES
                      : rf_dtype_in(x->dtype, RF_FLOATS) ? x->dtype
                                                         : RF_INT64;
        RF_TRY(rf_gpu_launch(call, kernel, p.tiles.value * p.splits, &p));

        p.reduction = reduction == RF_GPU_SUM_OF_SQUARES ? RF_GPU_SUM : reduction;
        p.dtype = p.out_dtype;
        p.x = p.out;
        lay_out(&p, RF_SHAPE((int64_t)p.outputs.count, (int64_t)p.splits), 1U << 1);
        p.splits = 1;
    }
    p.out = out->data;
    p.out_dtype = out->dtype;
    p.divisor = divisor;
    return rf_gpu_launch(call, kernel, p.tiles.value, &p);
}

/* Gives each result the value that the CPU finds for no terms. */
static rf_status reduce_nothing(const rf_gpu_call *call, rf_reduction reduction,
                                const rf_tensor *out)
{
    int64_t identity = 0;
    rf_reduce(reduction, &(rf_tensor){ out->dtype, RF_SHAPE(0), NULL }, 1, &identity, 1);
    return rf_gpu_fill_tensor(call, out, &identity);
}

rf_status rf_gpu_reduce_axes(const rf_gpu_call *call, rf_reduction reduction, const rf_tensor *x,
                             unsigned axes, const rf_tensor *out)
{
    static const rf_gpu_reduction on_gpu[] = {
        [RF_REDUCE_SUM] = RF_GPU_SUM,      [RF_REDUCE_MEAN] = RF_GPU_SUM,
        [RF_REDUCE_PROD] = RF_GPU_PRODUCT, [RF_REDUCE_MAX] = RF_GPU_MAX,
        [RF_REDUCE_MIN] = RF_GPU_MIN,
    };
    if (!rf_tensor_count(x))
        return reduce_nothing(call, reduction, out);
    size_t divisor = reduction == RF_REDUCE_MEAN ? rf_tensor_count(x) / rf_tensor_count(out) : 1;
    return reduce(call, on_gpu[reduction], x, axes, divisor, out);
}

/* The next two serve ops whose own context is their rf_reduction. */

static rf_status launch_reduction(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    unsigned axes;
    RF_TRY(rf_axes_read(&args->in[1], args->in[0].shape.rank, &axes));
    const rf_reduction *reduction = args->def->context;
    return rf_gpu_reduce_axes(call, *reduction, args->in, axes, args->out);
}

static rf_status launch_position(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    int axis;
    RF_TRY(rf_axis_resolve(rf_tensor_int(&args->in[1], 0), args->in[0].shape.rank, &axis));
    if (!rf_tensor_count(args->in))
        return RF_OK;
    bool is_max = *(const rf_reduction *)args->def->context == RF_REDUCE_MAX;
    return reduce(call, is_max ? RF_GPU_ARG_MAX : RF_GPU_ARG_MIN, args->in, 1U << axis, 1,
                  args->out);
}

static rf_status launch_l2_loss(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    if (!rf_tensor_count(args->in))
        return reduce_nothing(call, RF_REDUCE_SUM, args->out);
    return reduce(call, RF_GPU_SUM_OF_SQUARES, args->in, ~0U, 2, args->out);
}

#define REDUCES(function) .prepare = rf_gpu_prepare_reduction, .launch = (function)

static const rf_gpu_op reduce_ops[] = {
    { "Sum", REDUCES(launch_reduction) },   { "Mean", REDUCES(launch_reduction) },
    { "Prod", REDUCES(launch_reduction) },  { "Max", REDUCES(launch_reduction) },
    { "Min", REDUCES(launch_reduction) },   { "All", REDUCES(launch_reduction) },
    { "Any", REDUCES(launch_reduction) },   { "ArgMax", REDUCES(launch_position) },
    { "ArgMin", REDUCES(launch_position) }, { "L2Loss", REDUCES(launch_l2_loss) },
};
RF_REGISTER_GPU_OPS(reduce_ops)
