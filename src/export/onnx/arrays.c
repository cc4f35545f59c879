/* The ONNX forms of ops that measure, cut, join and rearrange tensors. */
#include "export/onnx/rules.h"

static int64_t attr_of(const rf_onnx_step *s, const char *name)
{
    return rf_attrs_int(s->node->attrs, name, 0);
}

static int64_t axis_input(rf_onnx_step *s, size_t index)
{
    rf_int_list axis = rf_onnx_input_ints(s, index);
    return axis.count ? axis.at[0] : 0;
}

/* ---- Shapes ---- */

static const char *measure(rf_onnx_step *s)
{
    const char *lengths = RF_ONNX_OP(s, s->op, rf_onnx_input(s, 0));
    return rf_onnx_cast(s, lengths, s->node->out[0].dtype);
}

/* Input 1 has a number for each axis. */
static const char *with_lengths(rf_onnx_step *s)
{
    const char *x = rf_onnx_input(s, 0);
    return RF_ONNX_OP(s, s->op, x, rf_onnx_input_int64(s, 1));
}

static const char *fill(rf_onnx_step *s)
{
    const char *value = rf_onnx_input(s, 1);
    return RF_ONNX_OP(s, "Expand", value, rf_onnx_input_int64(s, 0));
}

static const char *fill_like(rf_onnx_step *s, int32_t value)
{
    const char *shape = RF_ONNX_OP(s, "Shape", rf_onnx_input(s, 0));
    return RF_ONNX_OP(s, "Expand", rf_onnx_scalar(s->file, s->node->out[0].dtype, value), shape);
}

static const char *zeros_like(rf_onnx_step *s)
{
    return fill_like(s, 0);
}

static const char *ones_like(rf_onnx_step *s)
{
    return fill_like(s, 1);
}

static const char *expand_dims(rf_onnx_step *s)
{
    const char *x = rf_onnx_input(s, 0);
    return RF_ONNX_OP(s, "Unsqueeze", x, RF_ONNX_INTS(s, axis_input(s, 1)));
}

static const char *squeeze(rf_onnx_step *s)
{
    rf_int_list axes = rf_attrs_find(s->node->attrs, "squeeze_dims")->as.ints;
    const char *x = rf_onnx_input(s, 0);
    return axes.count ? RF_ONNX_OP(s, "Squeeze", x, rf_onnx_ints(s->file, axes.at, axes.count))
                      : RF_ONNX_OP(s, "Squeeze", x);
}

static const char *transpose(rf_onnx_step *s)
{
    rf_int_list given = rf_onnx_input_ints(s, 1);
    int64_t order[RF_MAX_RANK];
    for (size_t i = 0; i < given.count; i++) /* here ONNX does not count from the end */
        order[i] = given.at[i] + (given.at[i] < 0 ? (int64_t)given.count : 0);
    return rf_onnx_node(s->file, "Transpose", RF_NAMES(rf_onnx_input(s, 0)),
                        RF_ATTRS(RF_ATTR_INTS("perm", order, given.count)));
}

/* ---- Joining ---- */

static const char *join(rf_onnx_step *s, size_t count, int64_t axis, bool on_new_axis)
{
    const char **parts = rf_pool_alloc(&s->file->pool, count, sizeof *parts);
    rf_failure_keep(&s->file->failure, parts ? RF_OK : RF_ERR_MEMORY);
    if (!parts)
        return "";
    for (size_t i = 0; i < count; i++) {
        parts[i] = rf_onnx_input(s, i);
        if (on_new_axis)
            parts[i] = RF_ONNX_OP(s, "Unsqueeze", parts[i], RF_ONNX_INTS(s, axis));
    }
    return rf_onnx_node(s->file, "Concat", parts, count, RF_ATTRS(RF_ATTR_INT("axis", axis)));
}

static const char *concat(rf_onnx_step *s)
{
    return join(s, s->node->n_in - 1, axis_input(s, s->node->n_in - 1), false);
}

static const char *pack(rf_onnx_step *s)
{
    return join(s, s->node->n_in, attr_of(s, "axis"), true);
}

static const char *pad(rf_onnx_step *s)
{
    rf_int_list pairs = rf_onnx_input_ints(s, 1);
    int64_t sides[2 * RF_MAX_RANK];
    for (size_t i = 0; i < pairs.count; i++) /* all befores, and then all afters */
        sides[i % 2 * (pairs.count / 2) + i / 2] = pairs.at[i];
    const char *x = rf_onnx_input(s, 0), *amounts = rf_onnx_ints(s->file, sides, pairs.count);
    return s->node->n_in == 3 ? RF_ONNX_OP(s, "Pad", x, amounts, rf_onnx_input(s, 2))
                              : RF_ONNX_OP(s, "Pad", x, amounts);
}

/* ---- Cutting ---- */

static const char *take(rf_onnx_step *s, const char *x, const char *indices, int64_t axis)
{
    return rf_onnx_node(s->file, "Gather", RF_NAMES(x, indices),
                        RF_ATTRS(RF_ATTR_INT("axis", axis)));
}

static const char *gather(rf_onnx_step *s)
{
    if (attr_of(s, "batch_dims"))
        return rf_onnx_refuse(s, "batch_dims to be 0");
    const char *x = rf_onnx_input(s, 0), *indices = rf_onnx_input(s, 1);
    if (!rf_dtype_in(rf_edge_tensor(s->node->in[1])->dtype, RF_INDICES))
        indices = rf_onnx_cast(s, indices, RF_INT32);
    return take(s, x, indices, s->node->n_in == 3 ? axis_input(s, 2) : 0);
}

static const char *unpack(rf_onnx_step *s)
{
    const char *x = rf_onnx_input(s, 0);
    return take(s, x, rf_onnx_scalar(s->file, RF_INT64, (int32_t)s->output), attr_of(s, "axis"));
}

static const char *cut(rf_onnx_step *s, const char *x, int64_t axis, int64_t first, int64_t end,
                       int64_t stride)
{
    const int64_t numbers[] = { first, end, axis, stride };
    const char *in[1 + RF_LENGTH(numbers)] = { x };
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        in[1 + i] = rf_onnx_ints(s->file, &numbers[i], 1);
    return rf_onnx_node(s->file, "Slice", in, RF_LENGTH(in), NULL);
}

static const char *split(rf_onnx_step *s)
{
    bool has_sizes = s->node->n_in == 3; /* SplitV, whose inputs come in another order */
    int64_t axis = axis_input(s, has_sizes ? 2 : 0);
    int64_t first = 0, length = 0;
    for (size_t i = 0; i <= s->output; i++) {
        rf_shape part = s->node->out[i].shape;
        first += length;
        length = part.rank > 0 ? part.dims[axis < 0 ? axis + part.rank : axis] : RF_UNKNOWN;
        if (length == RF_UNKNOWN)
            return rf_onnx_refuse(s, "the length of the axis that is split");
    }
    return cut(s, rf_onnx_input(s, has_sizes ? 0 : 1), axis, first, first + length, 1);
}

static const char *reverse(rf_onnx_step *s)
{
    rf_int_list axes = rf_onnx_input_ints(s, 1);
    const char *x = rf_onnx_input(s, 0);
    for (size_t i = 0; i < axes.count; i++)
        x = cut(s, x, axes.at[i], -1, INT64_MIN, -1);
    return x;
}

static const char *slice(rf_onnx_step *s)
{
    rf_int_list first = rf_onnx_input_ints(s, 1), size = rf_onnx_input_ints(s, 2);
    const char *x = rf_onnx_input(s, 0);
    for (size_t i = 0; i < RF_MIN(first.count, size.count); i++)
        if (first.at[i] || size.at[i] >= 0)
            x = cut(s, x, (int64_t)i, first.at[i],
                    size.at[i] < 0 ? INT64_MAX : first.at[i] + size.at[i], 1);
    return x;
}

static bool is_masked(const rf_onnx_step *s, const char *mask, size_t index)
{
    return (uint64_t)attr_of(s, mask) >> index & 1;
}

/* One op for each part of the subscript, so `axis` counts the result's axes. */
static const char *strided_slice(rf_onnx_step *s)
{
    rf_int_list first = rf_onnx_input_ints(s, 1), end = rf_onnx_input_ints(s, 2),
                strides = rf_onnx_input_ints(s, 3);
    size_t count = RF_MIN(RF_MIN(first.count, end.count), strides.count);
    const char *x = rf_onnx_input(s, 0);
    int64_t axis = 0, rank = s->node->out[0].shape.rank;
    for (size_t i = 0; i < count; i++) {
        int64_t stride = strides.at[i], far = stride > 0 ? INT64_MAX : INT64_MIN;
        bool from_start = is_masked(s, "begin_mask", i), to_end = is_masked(s, "end_mask", i);
        if (is_masked(s, "ellipsis_mask", i)) {
            if (rank == RF_UNKNOWN)
                return rf_onnx_refuse(s, "the rank of what an ellipsis skips");
            axis = rank;
            for (size_t later = i + 1; later < count; later++)
                axis -= is_masked(s, "new_axis_mask", later) ||
                        !is_masked(s, "shrink_axis_mask", later);
        } else if (is_masked(s, "new_axis_mask", i)) {
            x = RF_ONNX_OP(s, "Unsqueeze", x, RF_ONNX_INTS(s, axis));
            axis++;
        } else if (is_masked(s, "shrink_axis_mask", i)) {
            x = take(s, x, rf_onnx_scalar(s->file, RF_INT64, (int32_t)first.at[i]), axis);
        } else {
            int64_t start = stride > 0 ? 0 : -1;
            if (!from_start || !to_end || stride != 1)
                x = cut(s, x, axis, from_start ? start : first.at[i], to_end ? far : end.at[i],
                        stride);
            axis++;
        }
    }
    return x;
}

const rf_onnx_rule rf_onnx_array_rules[] = {
    { "Shape", "Shape", measure },
    { "Size", "Size", measure },
    { "Reshape", "Reshape", with_lengths },
    { "BroadcastTo", "Expand", with_lengths },
    { "Tile", "Tile", with_lengths },
    { "Fill", NULL, fill },
    { "ZerosLike", NULL, zeros_like },
    { "OnesLike", NULL, ones_like },
    { "ExpandDims", NULL, expand_dims },
    { "Squeeze", NULL, squeeze },
    { "Transpose", NULL, transpose },
    { "ConcatV2", NULL, concat },
    { "Pack", NULL, pack },
    { "Pad", NULL, pad },
    { "PadV2", NULL, pad },
    { "GatherV2", NULL, gather },
    { "Unpack", NULL, unpack },
    { "Split", NULL, split },
    { "SplitV", NULL, split },
    { "ReverseV2", NULL, reverse },
    { "Slice", NULL, slice },
    { "StridedSlice", NULL, strided_slice },
    { 0 },
};
