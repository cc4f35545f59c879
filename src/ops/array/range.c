/* Evenly spaced numbers: Range and LinSpace. */
#include "ops/array/range.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/cpu/dtypes.h"
#include "ops/basic.h"
#include "ops/shape.h"

#define CONST_SCALAR (RF_INPUT_CONST | RF_INPUT_SCALAR)

/* Sets element i to start + i * step, computed in the tensor's own precision. */
static void count_in_floats(const rf_tensor *out, double start, double step)
{
    size_t count = rf_tensor_count(out);
    RF_FOR_FLOATS(out->dtype, {
        for (size_t i = 0; i < count; i++)
            ((element *)out->data)[i] = (element)start + (element)i * (element)step;
    });
}

/* Unsigned, because i * step may overflow where the sum does not. */
static void count_in_integers(const rf_tensor *out, uint64_t start, uint64_t step)
{
    size_t count = rf_tensor_count(out);
    RF_FOR_INTEGERS(out->dtype, {
        for (size_t i = 0; i < count; i++)
            ((element *)out->data)[i] = (element)(start + i * step);
    });
}

/* (to - from) / divisor, in the precision of `dtype`. */
static double divide_span(rf_dtype dtype, double from, double to, double divisor)
{
    return dtype == RF_FLOAT32 ? ((float)to - (float)from) / (float)divisor : (to - from) / divisor;
}

/* ---- Range ---- */

/* Negative or NaN if delta does not lead from start to limit. */
static double float_range_length(const rf_tensor *in)
{
    double steps = divide_span(in[0].dtype, rf_tensor_at(&in[0], 0), rf_tensor_at(&in[1], 0),
                               rf_tensor_at(&in[2], 0));
    return steps < 0 ? steps : ceil(steps);
}

static double integer_range_length(const rf_tensor *in)
{
    int64_t start = rf_tensor_int(&in[0], 0), limit = rf_tensor_int(&in[1], 0);
    int64_t delta = rf_tensor_int(&in[2], 0);
    if (!delta || (delta > 0 ? limit < start : limit > start))
        return -1;
    uint64_t span = (uint64_t)RF_MAX(start, limit) - (uint64_t)RF_MIN(start, limit);
    uint64_t step = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
    uint64_t length = span / step + (span % step != 0);
    return (double)length;
}

static rf_status infer_range(const rf_infer_args *args)
{
    const rf_tensor *in = args->in;
    args->out[0] = (rf_tensor){ in[0].dtype, RF_SHAPE(RF_UNKNOWN), NULL };
    if (!in[0].data || !in[1].data || !in[2].data)
        return RF_OK;
    double length =
        rf_dtype_in(in[0].dtype, RF_FLOATS) ? float_range_length(in) : integer_range_length(in);
    if (!(length >= 0 && length < 0x1p53))
        return rf_error(RF_ERR_ARGUMENT, "cannot get from %g to %g in steps of %g",
                        rf_tensor_at(&in[0], 0), rf_tensor_at(&in[1], 0), rf_tensor_at(&in[2], 0));
    args->out[0].shape.dims[0] = (int64_t)length;
    return RF_OK;
}

static rf_status compute_range(const rf_kernel_args *args)
{
    const rf_tensor *start = &args->in[0], *delta = &args->in[2];
    if (rf_dtype_in(start->dtype, RF_FLOATS))
        count_in_floats(&args->out[0], rf_tensor_at(start, 0), rf_tensor_at(delta, 0));
    else
        count_in_integers(&args->out[0], (uint64_t)rf_tensor_int(start, 0),
                          (uint64_t)rf_tensor_int(delta, 0));
    return RF_OK;
}

static const rf_op_def op_range = {
    .name = "Range",
    .symbol = "range",
    .inputs = { { "start", "Tidx", RF_REALS, CONST_SCALAR },
                { "limit", "Tidx", RF_REALS, CONST_SCALAR },
                { "delta", "Tidx", RF_REALS, CONST_SCALAR } },
    .n_outputs = 1,
    .infer = infer_range,
    .compute = compute_range,
};
RF_REGISTER_OP(op_range)

rf_value rf_range_between(rf_graph *g, rf_value start, rf_value limit, double delta)
{
    rf_value step = rf_scalar_like(g, start, delta);
    return rf_graph_add(g, &op_range, NULL, RF_LIST(start, limit, step), NULL);
}

rf_value rf_range(rf_graph *g, rf_dtype dtype, double start, double limit, double delta)
{
    rf_value first = rf_scalar(g, dtype, start);
    return rf_range_between(g, first, rf_scalar(g, dtype, limit), delta);
}

/* ---- LinSpace ---- */

static rf_status infer_linspace(const rf_infer_args *args)
{
    int64_t count = args->in[2].data ? rf_tensor_int(&args->in[2], 0) : RF_UNKNOWN;
    if (args->in[2].data && count < 1)
        return rf_error(RF_ERR_ARGUMENT, "%" PRId64 " points asked for, expected at least 1",
                        count);
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_SHAPE(count), NULL };
    return RF_OK;
}

static rf_status compute_linspace(const rf_kernel_args *args)
{
    const rf_tensor *out = &args->out[0];
    double start = rf_tensor_at(&args->in[0], 0), stop = rf_tensor_at(&args->in[1], 0);
    size_t last = rf_tensor_count(out) - 1;
    count_in_floats(out, start, last ? divide_span(out->dtype, start, stop, (double)last) : 0);
    RF_FOR_FLOATS(out->dtype, ((element *)out->data)[last] = (element)(last ? stop : start));
    return RF_OK;
}

static const rf_op_def op_linspace = {
    .name = "LinSpace",
    .symbol = "linspace",
    .inputs = { { "start", "T", RF_FLOATS, RF_INPUT_SCALAR },
                { "stop", "T", RF_FLOATS, RF_INPUT_SCALAR },
                { "num", "Tidx", RF_INDICES, CONST_SCALAR } },
    .n_outputs = 1,
    .infer = infer_linspace,
    .compute = compute_linspace,
};
RF_REGISTER_OP(op_linspace)

rf_value rf_linspace(rf_graph *g, rf_dtype dtype, double start, double stop, int64_t count)
{
    rf_value first = rf_scalar(g, dtype, start);
    rf_value last = rf_scalar(g, dtype, stop);
    rf_value num = rf_constant(g, rf_tensor_view(RF_INT64, RF_SCALAR, &count));
    return rf_graph_add(g, &op_linspace, NULL, RF_LIST(first, last, num), NULL);
}
