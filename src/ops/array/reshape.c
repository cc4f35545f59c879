/* Reshape, ExpandDims and Squeeze: the same bytes under another shape. */
#include <inttypes.h>
#include <string.h>

#include "ops/shape.h"

static void reshape_back(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_reshape_to(g, args->dy[0], rf_shape_of(g, args->in[0]));
}

/* ---- Reshape ---- */

static int64_t product_without_zeros(rf_shape shape)
{
    int64_t product = 1;
    for (int i = 0; i < shape.rank; i++)
        product *= RF_MAX(shape.dims[i], 1);
    return product;
}

/* The size that a -1 in `to` stands for. Where `to` has a zero, any size would fit, so zeros are
 * left out on both sides: [0,28,28] as [0,-1] is [0,784]. */
static int64_t missing_size(rf_shape from, rf_shape to)
{
    bool has_zero = rf_shape_product(to, 0, to.rank) == 0;
    int64_t count = has_zero ? product_without_zeros(from) : rf_shape_count(from);
    return count / product_without_zeros(to);
}

/* Fills in a -1, where `from` is known. A scalar stands for a vector of one, as in TensorFlow. */
static rf_status read_new_shape(rf_shape from, rf_tensor sizes, rf_shape *asked, rf_shape *to)
{
    if (sizes.shape.rank == 0)
        sizes.shape = RF_SHAPE(1);
    RF_TRY(rf_shape_read(&sizes, "shape", asked));
    RF_TRY(rf_shape_check(*asked));
    *to = *asked;
    int missing = 0;
    for (int i = 0; (sizes.data || asked->rank == 1) && i < asked->rank; i++) {
        missing += asked->dims[i] == RF_UNKNOWN;
        if (asked->dims[i] == RF_UNKNOWN && rf_shape_is_known(from))
            to->dims[i] = missing_size(from, *asked);
    }
    if (missing > 1)
        return rf_error(RF_ERR_SHAPE, "the shape %s has more than one size of -1",
                        rf_shape_text(*asked).text);
    return RF_OK;
}

static rf_status reshape(const rf_tensor *in, bool check_count, rf_tensor *out)
{
    rf_shape from = in[0].shape, asked;
    *out = (rf_tensor){ .dtype = in[0].dtype };
    RF_TRY(read_new_shape(from, in[1], &asked, &out->shape));
    if (check_count && in[1].data && rf_shape_is_known(from) &&
        rf_shape_count(from) != rf_shape_count(out->shape))
        return rf_error(RF_ERR_SHAPE, "cannot reshape %s, which has %" PRId64 " elements, to %s",
                        rf_shape_text(from).text, rf_shape_count(from), rf_shape_text(asked).text);
    return RF_OK;
}

static rf_status infer_reshape(const rf_infer_args *args)
{
    return reshape(args->in, true, args->out);
}

/* In a plan, the input's length may be a bound, so only the kernel can compare the counts. */
static rf_status infer_late_reshape(const rf_infer_args *args)
{
    return reshape(args->in, false, args->out);
}

static rf_status compute_late_reshape(const rf_kernel_args *args)
{
    rf_tensor checked;
    RF_TRY(reshape(args->in, true, &checked));
    if (rf_tensor_bytes(&checked))
        memcpy(args->out[0].data, args->in[0].data, rf_tensor_bytes(&checked));
    return RF_OK;
}

/* A view has the length of its input, so a reshape that may change a varying length must copy. */
static const rf_op_def op_late_reshape = {
    .name = "RfLateReshape",
    .symbol = "reshape",
    .inputs = { { "tensor", "T", RF_ANY_DTYPE, 0 }, { "shape", "Tshape", RF_INDICES, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ANY_LENGTH,
    .infer = infer_late_reshape,
    .compute = compute_late_reshape,
};
RF_REGISTER_OP(op_late_reshape)

static const rf_op_def op_reshape = {
    .name = "Reshape",
    .symbol = "reshape",
    .inputs = { { "tensor", "T", RF_ANY_DTYPE, 0 },
                { "shape", "Tshape", RF_INDICES, RF_INPUT_CONST } },
    .n_outputs = 1,
    .flags = RF_OP_VIEW,
    .late = &op_late_reshape,
    .infer = infer_reshape,
    .gradient = reshape_back,
};
RF_REGISTER_OP(op_reshape)

rf_value rf_reshape_to(rf_graph *g, rf_value x, rf_value shape)
{
    return rf_graph_add(g, &op_reshape, NULL, RF_LIST(x, shape), NULL);
}

rf_value rf_reshape(rf_graph *g, rf_value x, rf_shape shape)
{
    return rf_reshape_to(g, x, rf_shape_constant(g, shape));
}

/* ---- ExpandDims ---- */

static rf_status infer_expand_dims(const rf_infer_args *args)
{
    rf_shape shape = args->in[0].shape;
    RF_TRY(rf_check_one_element(&args->in[1], "dim"));
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_ANY_SHAPE, NULL };
    if (shape.rank == RF_UNKNOWN || !args->in[1].data)
        return RF_OK;
    int axis;
    RF_TRY(rf_axis_resolve(rf_tensor_int(&args->in[1], 0), shape.rank + 1, &axis));
    return rf_shape_splice(shape, axis, 0, RF_SHAPE(1), &args->out[0].shape);
}

static const rf_op_def op_expand_dims = {
    .name = "ExpandDims",
    .symbol = "expand_dims",
    .inputs = { { "input", "T", RF_ANY_DTYPE, 0 }, { "dim", "Tdim", RF_INDICES, RF_INPUT_CONST } },
    .n_outputs = 1,
    .flags = RF_OP_VIEW,
    .infer = infer_expand_dims,
    .gradient = reshape_back,
};
RF_REGISTER_OP(op_expand_dims)

rf_value rf_expand_dims(rf_graph *g, rf_value x, int axis)
{
    rf_value dim = rf_scalar(g, RF_INT32, axis);
    return rf_graph_add(g, &op_expand_dims, NULL, RF_LIST(x, dim), NULL);
}

/* ---- Squeeze ---- */

typedef struct {
    rf_int_list squeeze_dims; /* empty for every axis of length 1 */
} squeeze_attrs;

static const rf_attr_def squeeze_attr_defs[] = {
    RF_DEFAULT(squeeze_attrs, squeeze_dims, INTS, NULL, 0),
    { 0 },
};

static rf_status infer_squeeze(const rf_infer_args *args)
{
    rf_int_list axes = ((const squeeze_attrs *)args->attrs)->squeeze_dims;
    rf_shape shape = args->in[0].shape;
    args->out[0] = (rf_tensor){ args->in[0].dtype, RF_ANY_SHAPE, NULL };
    if (axes.count ? shape.rank == RF_UNKNOWN : !rf_shape_is_known(shape))
        return RF_OK;

    bool listed[RF_MAX_RANK] = { false };
    for (size_t i = 0; i < axes.count; i++) {
        int axis;
        RF_TRY(rf_axis_resolve(axes.at[i], shape.rank, &axis));
        if (shape.dims[axis] != 1 && shape.dims[axis] != RF_UNKNOWN)
            return rf_error(RF_ERR_SHAPE, "cannot squeeze axis %d of %s: its length is not 1", axis,
                            rf_shape_text(shape).text);
        listed[axis] = true;
    }
    rf_shape kept = RF_SCALAR;
    for (int i = 0; i < shape.rank; i++)
        if (axes.count ? !listed[i] : shape.dims[i] != 1)
            kept.dims[kept.rank++] = shape.dims[i];
    args->out[0].shape = kept;
    return RF_OK;
}

static const rf_op_def op_squeeze = {
    .name = "Squeeze",
    .symbol = "squeeze",
    .inputs = { { "input", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = squeeze_attr_defs,
    .attrs_size = sizeof(squeeze_attrs),
    .flags = RF_OP_VIEW,
    .infer = infer_squeeze,
    .gradient = reshape_back,
};
RF_REGISTER_OP(op_squeeze)

rf_value rf_squeeze(rf_graph *g, rf_value x, rf_ints axes)
{
    if (axes.count == RF_ALL_AXES.count)
        axes.count = 0;
    rf_graph_fail(g, rf_ints_check(axes, "axes"));
    return rf_graph_add(g, &op_squeeze, NULL, &x, 1,
                        RF_ATTRS(RF_ATTR_INTS("squeeze_dims", axes.at, (size_t)axes.count)));
}
