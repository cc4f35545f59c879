/* Ops that only move elements. */
#include "kernels/cpu/elementwise/cast.h"
#include "ops/array/slice.h"
#include "ops/array/strided_slice.h"
#include "ops/gpu/copy.h"
#include "ops/shape.h"

/* ---- Whole tensors ---- */

static rf_status copy_inputs(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_gpu_copies copies = { .call = call };
    for (size_t i = 0; i < args->n_out; i++)
        RF_TRY(rf_gpu_copies_add(&copies, args->out[i].data, 0, args->in[i].data, 0, 1,
                                 rf_tensor_bytes(&args->in[i])));
    return rf_gpu_copies_flush(&copies);
}

static rf_status late_reshape(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    if (rf_tensor_count(&args->in[0]) != rf_tensor_count(&args->out[0]))
        return args->def->compute(args); /* which refuses that before it touches the data */
    return copy_inputs(call);
}

static rf_status zeros_like(const rf_gpu_call *call)
{
    return rf_gpu_clear(call, call->args->out[0].data, rf_tensor_bytes(&call->args->out[0]));
}

static rf_status ones_like(const rf_gpu_call *call)
{
    const rf_tensor *out = &call->args->out[0];
    return rf_gpu_fill_tensor(call, out, rf_element_of(out->dtype, 1).bytes);
}

static rf_status fill(const rf_gpu_call *call)
{
    return rf_gpu_copy_view(call, call->args->out, (rf_strided){ .data = call->args->in[1].data });
}

static rf_status one_hot(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in, *out = call->args->out;
    int axis;
    RF_TRY(rf_axis_resolve(rf_attrs_int(call->node->attrs, "axis", -1), out->shape.rank, &axis));
    const rf_gpu_one_hot_params p = {
        .index_dtype = in[0].dtype,
        .indices = in[0].data,
        .on = in[2].data,
        .off = in[3].data,
        .out = out->data,
        .count = rf_tensor_count(out),
        .size = rf_dtype_size(out->dtype),
        .depth = rf_gpu_divisor_of((size_t)out->shape.dims[axis]),
        .inner = rf_gpu_divisor_of(rf_shape_product(out->shape, axis + 1, out->shape.rank)),
    };
    return rf_gpu_launch_over(call, &rf_gpu_one_hot, p.count, &p);
}

/* ---- Other orders ---- */

static rf_status broadcast_to(const rf_gpu_call *call)
{
    return rf_gpu_copy_broadcast(call, call->args->out, call->args->in);
}

static rf_status transpose(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in;
    rf_strided stored = rf_strided_of(&in[0]), from = stored;
    for (int i = 0, axis; i < in[0].shape.rank; i++) {
        RF_TRY(rf_axis_resolve(rf_tensor_int(&in[1], (size_t)i), in[0].shape.rank, &axis));
        from.strides[i] = stored.strides[axis];
    }
    return rf_gpu_copy_view(call, call->args->out, from);
}

/* Tiling broadcasts along a new axis before each old one. Gives whether there is room for those. */
static bool as_broadcast(const rf_tensor *x, const rf_tensor *tiled, rf_subarray *out)
{
    rf_strided stored = rf_strided_of(x);
    *out = (rf_subarray){ { .data = x->data }, RF_SCALAR };
    for (int i = 0; i < 2 * x->shape.rank; i++) {
        int64_t own = x->shape.dims[i / 2];
        int64_t length = i % 2 || !own ? own : tiled->shape.dims[i / 2] / own;
        if (length == 1)
            continue;
        if (out->shape.rank == RF_MAX_RANK)
            return false;
        out->view.strides[out->shape.rank] = i % 2 ? stored.strides[i / 2] : 0;
        out->shape.dims[out->shape.rank++] = length;
    }
    return true;
}

static bool supports_tile(const rf_node *node)
{
    return as_broadcast(rf_edge_tensor(node->in[0]), &node->out[0], &(rf_subarray){ 0 });
}

static rf_status copy_out(const rf_gpu_call *call, const rf_subarray *from)
{
    const rf_tensor *out = call->args->out;
    return rf_gpu_copy_view(call, &(rf_tensor){ out->dtype, from->shape, out->data }, from->view);
}

static rf_status tile(const rf_gpu_call *call)
{
    rf_subarray repeated;
    if (!rf_tensor_count(call->args->out))
        return RF_OK;
    as_broadcast(call->args->in, call->args->out, &repeated);
    return copy_out(call, &repeated);
}

static rf_status reverse(const rf_gpu_call *call)
{
    rf_subarray reversed;
    RF_TRY(rf_reversal_of(call->args, &reversed));
    return copy_out(call, &reversed);
}

/* ---- Slices, and their gradients ---- */

static rf_status copy_into(const rf_gpu_call *call, const rf_subarray *to, const rf_tensor *part)
{
    rf_strided dense = rf_strided_of(&(rf_tensor){ part->dtype, to->shape, part->data });
    return rf_gpu_copy_strided(call, &to->view, &dense, to->shape, rf_dtype_size(part->dtype));
}

static rf_status slice(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in;
    return rf_gpu_copy_view(call, call->args->out, rf_view_from_corner(&in[0], &in[1], 1));
}

static rf_status pad(const rf_gpu_call *call)
{
    const rf_tensor *in = call->args->in, *out = call->args->out;
    RF_TRY(call->args->n_in > 2 ? rf_gpu_copy_broadcast(call, out, &in[2]) : zeros_like(call));
    return copy_into(call, &(rf_subarray){ rf_view_from_corner(out, &in[1], 2), in->shape }, in);
}

static rf_status strided_slice(const rf_gpu_call *call)
{
    rf_subarray picked;
    RF_TRY(rf_strided_slice_of(call->args, call->args->in, &picked));
    return copy_out(call, &picked);
}

static void prepare_assignment(rf_gpu_call *call)
{
    call->scratch_bytes = rf_assignment_scratch_bytes(call->args);
}

static rf_status strided_slice_assign(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_subarray to;
    rf_strided from;
    RF_TRY(rf_assignment_of(args, args->in, &to, &from));
    RF_TRY(rf_gpu_copy(call, args->scratch, args->in[args->n_in - 1].data, call->scratch_bytes));
    return rf_gpu_copy_strided(call, &to.view, &from, to.shape, rf_dtype_size(args->in[0].dtype));
}

static rf_status strided_slice_grad(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    rf_subarray picked;
    RF_TRY(rf_strided_slice_of(args, args->out, &picked));
    RF_TRY(zeros_like(call));
    return copy_into(call, &picked, &args->in[args->n_in - 1]);
}

static const rf_gpu_op array_ops[] = {
    { "Snapshot", .launch = copy_inputs },
    { "RfPeek", .launch = copy_inputs },
    { "IdentityN", .launch = copy_inputs },
    { "RfLateReshape", .host_inputs = 1U << 1, .launch = late_reshape },
    { "ZerosLike", .launch = zeros_like },
    { "OnesLike", .launch = ones_like },
    { "Fill", .launch = fill },
    { "OneHot", .launch = one_hot },
    { "BroadcastTo", .launch = broadcast_to },
    { "Transpose", .launch = transpose },
    { "Tile", .supports = supports_tile, .launch = tile },
    { "ReverseV2", .host_inputs = 1U << 1, .launch = reverse },
    { "Slice", .launch = slice },
    { "Pad", .launch = pad },
    { "PadV2", .launch = pad },
    { "StridedSlice", .launch = strided_slice },
    { "StridedSliceAssign", .prepare = prepare_assignment, .launch = strided_slice_assign },
    { "StridedSliceGrad", .launch = strided_slice_grad },
};
RF_REGISTER_GPU_OPS(array_ops)
