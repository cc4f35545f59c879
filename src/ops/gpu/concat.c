/* Joining tensors and parting them, along an axis or as a variable's shards. */
#include "ops/gpu/copy.h"
#include "ops/shape.h"

/* ---- Along an axis ---- */

/* As rf_copy_parts(). */
static rf_status copy_parts(const rf_gpu_call *call, const rf_tensor *whole, int64_t signed_axis,
                            const rf_tensor *parts, size_t count)
{
    int axis;
    RF_TRY(rf_axis_resolve(signed_axis, whole->shape.rank, &axis));
    if (!rf_tensor_count(whole))
        return RF_OK;
    size_t rows = rf_shape_product(whole->shape, 0, axis), stride = rf_tensor_bytes(whole) / rows;
    rf_gpu_copies copies = { .call = call };
    char *place = whole->data;
    for (const rf_tensor *part = parts; part < parts + count; part++) {
        size_t width = rf_tensor_bytes(part) / rows;
        RF_TRY(whole == call->args->out
                   ? rf_gpu_copies_add(&copies, place, stride, part->data, width, rows, width)
                   : rf_gpu_copies_add(&copies, part->data, width, place, stride, rows, width));
        place += width;
    }
    return rf_gpu_copies_flush(&copies);
}

static rf_status concat(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    size_t count = args->n_in - 1;
    return copy_parts(call, args->out, rf_tensor_int(&args->in[count], 0), args->in, count);
}

static rf_status pack(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    int64_t axis = rf_attrs_int(call->node->attrs, "axis", 0);
    return copy_parts(call, args->out, axis, args->in, args->n_in);
}

static rf_status unpack(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    int64_t axis = rf_attrs_int(call->node->attrs, "axis", 0);
    return copy_parts(call, args->in, axis, args->out, args->n_out);
}

static rf_status split(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    return copy_parts(call, &args->in[1], rf_tensor_int(&args->in[0], 0), args->out, args->n_out);
}

static rf_status split_v(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    return copy_parts(call, &args->in[0], rf_tensor_int(&args->in[2], 0), args->out, args->n_out);
}

/* ---- Shards: see compile/plan_ops.h ---- */

static rf_status join(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_gpu_copies copies = { .call = call };
    char *place = args->out[0].data;
    for (const rf_tensor *part = args->in; part < args->in + args->n_in; part++) {
        if (part->data != place) /* what was received is in its place already */
            RF_TRY(rf_gpu_copies_add(&copies, place, 0, part->data, 0, 1, rf_tensor_bytes(part)));
        place += rf_tensor_bytes(part);
    }
    return rf_gpu_copies_flush(&copies);
}

static size_t stride_of(const rf_gpu_call *call)
{
    return (size_t)rf_attrs_int(call->node->attrs, "stride", 1);
}

static rf_status interleave(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    size_t bytes = rf_tensor_row_bytes(args->out), stride = stride_of(call), row = 0;
    rf_gpu_copies copies = { .call = call };
    for (const rf_tensor *part = args->in; part < args->in + args->n_in; part++) {
        size_t count = (size_t)part->shape.dims[0];
        RF_TRY(rf_gpu_copies_add(&copies, (char *)args->out->data + row * bytes, stride * bytes,
                                 part->data, bytes, count, bytes));
        row += count * stride;
        if (row >= (size_t)args->out->shape.dims[0])
            row = row % stride + 1;
    }
    return rf_gpu_copies_flush(&copies);
}

static rf_status strided_rows(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_strided from = rf_strided_of(args->in);
    from.data += (size_t)args->first_element * rf_dtype_size(args->in->dtype);
    from.strides[0] *= (ptrdiff_t)stride_of(call);
    return rf_gpu_copy_view(call, args->out, from);
}

static const rf_gpu_op concat_ops[] = {
    { "ConcatV2", .launch = concat },         { "Pack", .launch = pack },
    { "Unpack", .launch = unpack },           { "Split", .launch = split },
    { "SplitV", .launch = split_v },          { "RfJoin", .launch = join },
    { "RfInterleave", .launch = interleave }, { "RfStridedRows", .launch = strided_rows },
};
RF_REGISTER_GPU_OPS(concat_ops)
