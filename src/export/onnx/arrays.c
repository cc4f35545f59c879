/* The ONNX forms of ops that measure, cut, join and rearrange tensors. */
#include "export/onnx/rules.h"

static int64_t attr_of(const rf_onnx_node *n, const char *name)
{
    return rf_attrs_int(n->source->attrs, name, 0);
}

static int64_t axis_input(rf_onnx_node *n, size_t index)
{
    rf_int_list axis = rf_onnx_input_ints(n, index);
    return axis.count ? axis.at[0] : 0;
}

/* ---- Shapes ---- */

static const char *measure(rf_onnx_node *n)
{
    const char *lengths = RF_ONNX_OP(n, n->op, rf_onnx_input(n, 0));
    return rf_onnx_cast(n, lengths, n->source->out[0].dtype);
}

/* Input 1 has a number for each axis. */
static const char *with_lengths(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, 0);
    return RF_ONNX_OP(n, n->op, x, rf_onnx_input_int64(n, 1));
}

static bool may_have_zero(const rf_tensor *sizes)
{
    bool found = !sizes->data;
    for (size_t i = 0; !found && i < rf_tensor_count(sizes); i++)
        found = rf_tensor_int(sizes, i) == 0;
    return found;
}

/* ONNX cannot work out a -1 beside a 0. We do so as if each 0, here and in x, were a 1. */
static const char *resolve_sizes(rf_onnx_node *n, const char *x, const char *sizes)
{
    const char *zero = RF_ONNX_INTS(n, 0), *one = RF_ONNX_INTS(n, 1);
    const char *least = RF_ONNX_OP(n, "ReduceMin", RF_ONNX_OP(n, "Abs", sizes));
    const char *has_zero = rf_onnx_cast(n, RF_ONNX_OP(n, "Equal", least, zero), RF_INT64);
    const char *lengths = RF_ONNX_OP(n, "Max", RF_ONNX_OP(n, "Shape", x), has_zero);
    const char *count = RF_ONNX_OP(n, "ReduceProd", lengths);
    const char *given = RF_ONNX_OP(n, "ReduceProd", RF_ONNX_OP(n, "Max", sizes, one));
    const char *missing = RF_ONNX_OP(n, "Div", count, given);
    return RF_ONNX_OP(n, "Where", RF_ONNX_OP(n, "Less", sizes, zero), missing, sizes);
}

/* Without allowzero, a 0 would mean the input's length on that axis. */
static const char *reshape(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, 0), *sizes = rf_onnx_input_int64(n, 1);
    if (!may_have_zero(rf_edge_tensor(n->source->in[1])))
        return RF_ONNX_OP(n, "Reshape", x, sizes);
    if (rf_onnx_input_is_empty(n, 0))
        sizes = resolve_sizes(n, x, sizes);
    return rf_onnx_add_node(n->file, "Reshape", RF_NAMES(x, sizes),
                            RF_ATTRS(RF_ATTR_INT("allowzero", true)));
}

static const char *fill(rf_onnx_node *n)
{
    const char *value = rf_onnx_input(n, 1);
    return RF_ONNX_OP(n, "Expand", value, rf_onnx_input_int64(n, 0));
}

static const char *range(rf_onnx_node *n)
{
    const char *start = rf_onnx_input(n, 0), *limit = rf_onnx_input(n, 1);
    return RF_ONNX_OP(n, "Range", start, limit, rf_onnx_input(n, 2));
}

static const char *running_sum(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, 0);
    return rf_onnx_add_node(n->file, "CumSum", RF_NAMES(x, rf_onnx_input(n, 1)),
                            RF_ATTRS(RF_ATTR_INT("exclusive", attr_of(n, "exclusive")),
                                     RF_ATTR_INT("reverse", attr_of(n, "reverse"))));
}

static const char *fill_like(rf_onnx_node *n, int32_t value)
{
    const char *shape = RF_ONNX_OP(n, "Shape", rf_onnx_input(n, 0));
    return RF_ONNX_OP(n, "Expand", rf_onnx_scalar(n->file, n->source->out[0].dtype, value), shape);
}

static const char *zeros_like(rf_onnx_node *n)
{
    return fill_like(n, 0);
}

static const char *ones_like(rf_onnx_node *n)
{
    return fill_like(n, 1);
}

static const char *expand_dims(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, 0);
    return RF_ONNX_OP(n, "Unsqueeze", x, RF_ONNX_INTS(n, axis_input(n, 1)));
}

static const char *squeeze(rf_onnx_node *n)
{
    rf_int_list axes = rf_attrs_find(n->source->attrs, "squeeze_dims")->as.ints;
    const char *x = rf_onnx_input(n, 0);
    return axes.count ? RF_ONNX_OP(n, "Squeeze", x, rf_onnx_ints(n->file, axes.at, axes.count))
                      : RF_ONNX_OP(n, "Squeeze", x);
}

static const char *transpose(rf_onnx_node *n)
{
    rf_int_list order = rf_onnx_input_ints(n, 1);
    const char *x = rf_onnx_input(n, 0);
    return order.count < 2
               ? x
               : rf_onnx_add_node(n->file, "Transpose", &x, 1,
                                  RF_ATTRS(RF_ATTR_INTS("perm", order.at, order.count)));
}

/* ---- Joining ---- */

static const char *join(rf_onnx_node *n, size_t count, int64_t axis, bool on_new_axis)
{
    const char **parts = rf_pool_alloc(&n->file->pool, count, sizeof *parts);
    rf_failure_keep(&n->file->failure, parts ? RF_OK : RF_ERR_MEMORY);
    if (!parts)
        return "";
    for (size_t i = 0; i < count; i++) {
        parts[i] = rf_onnx_input(n, i);
        if (on_new_axis)
            parts[i] = RF_ONNX_OP(n, "Unsqueeze", parts[i], RF_ONNX_INTS(n, axis));
    }
    return rf_onnx_add_node(n->file, "Concat", parts, count, RF_ATTRS(RF_ATTR_INT("axis", axis)));
}

static const char *concat(rf_onnx_node *n)
{
    return join(n, n->source->n_in - 1, axis_input(n, n->source->n_in - 1), false);
}

static const char *pack(rf_onnx_node *n)
{
    return join(n, n->source->n_in, attr_of(n, "axis"), true);
}

static const char *pad(rf_onnx_node *n)
{
    rf_int_list pairs = rf_onnx_input_ints(n, 1);
    int64_t sides[2 * RF_MAX_RANK];
    for (size_t i = 0; i < pairs.count; i++) /* all befores, and then all afters */
        sides[i % 2 * (pairs.count / 2) + i / 2] = pairs.at[i];
    const char *x = rf_onnx_input(n, 0), *amounts = rf_onnx_ints(n->file, sides, pairs.count);
    return n->source->n_in == 3 ? RF_ONNX_OP(n, "Pad", x, amounts, rf_onnx_input(n, 2))
                                : RF_ONNX_OP(n, "Pad", x, amounts);
}

/* ---- Cutting ---- */

static const char *take(rf_onnx_node *n, const char *x, const char *indices, int64_t axis)
{
    return rf_onnx_add_node(n->file, "Gather", RF_NAMES(x, indices),
                            RF_ATTRS(RF_ATTR_INT("axis", axis)));
}

static const char *gather(rf_onnx_node *n)
{
    if (attr_of(n, "batch_dims"))
        return rf_onnx_refuse(n, "batch_dims to be 0");
    const char *x = rf_onnx_input(n, 0), *indices = rf_onnx_input(n, 1);
    rf_dtype dtype = rf_edge_tensor(n->source->in[1])->dtype;
    if (!rf_dtype_in(dtype, RF_INDICES)) {
        dtype = RF_INT32;
        indices = rf_onnx_cast(n, indices, dtype);
    }
    /* ONNX counts a negative index from the end. It must fail, so it is put beyond any end. */
    const char *negative = RF_ONNX_OP(n, "Less", indices, rf_onnx_scalar(n->file, dtype, 0));
    indices = RF_ONNX_OP(n, "Where", negative, rf_onnx_scalar(n->file, dtype, INT32_MAX), indices);
    return take(n, x, indices, n->source->n_in == 3 ? axis_input(n, 2) : 0);
}

/* A negative id is dropped, by way of one more row. ScatterND would be shorter, but ONNX Runtime's
 * threads lose terms where it has an index twice. */
static const char *segment_sum(rf_onnx_node *n)
{
    const int rank = rf_edge_tensor(n->source->in[0])->shape.rank;
    if (rank < 1 || rf_edge_tensor(n->source->in[1])->shape.rank != 1)
        return rf_onnx_refuse(n, "the segment ids to be a vector, and the data's rank to be known");
    const char *data = rf_onnx_input(n, 0), *ids = rf_onnx_input_int64(n, 1);
    const char *count = RF_ONNX_OP(n, "Reshape", rf_onnx_input_int64(n, 2), RF_ONNX_INTS(n, 1));
    const char *is_dropped = RF_ONNX_OP(n, "Less", ids, rf_onnx_scalar(n->file, RF_INT64, 0));
    ids = RF_ONNX_OP(n, "Where", is_dropped, count, ids);
    for (int axis = 1; axis < rank; axis++)
        ids = RF_ONNX_OP(n, "Unsqueeze", ids, RF_ONNX_INTS(n, axis));
    const char *shape = RF_ONNX_OP(n, "Shape", data), *zero = RF_ONNX_INTS(n, 0),
               *one = RF_ONNX_INTS(n, 1);
    const char *rows = RF_ONNX_OP(n, "Add", count, one);
    const char *row = RF_ONNX_OP(n, "Slice", shape, one, RF_ONNX_INTS(n, rank));
    const char *all =
        rf_onnx_add_node(n->file, "Concat", RF_NAMES(rows, row), RF_ATTRS(RF_ATTR_INT("axis", 0)));
    const char *zeros =
        RF_ONNX_OP(n, "Expand", rf_onnx_scalar(n->file, n->source->out[0].dtype, 0), all);
    ids = RF_ONNX_OP(n, "Expand", ids, shape);
    const char *sums = rf_onnx_add_node(n->file, "ScatterElements", RF_NAMES(zeros, ids, data),
                                        RF_ATTRS(RF_ATTR_STRING("reduction", "add")));
    return RF_ONNX_OP(n, "Slice", sums, zero, count);
}

static const char *unpack(rf_onnx_node *n)
{
    const char *x = rf_onnx_input(n, 0);
    return take(n, x, rf_onnx_scalar(n->file, RF_INT64, (double)n->output), attr_of(n, "axis"));
}

static const char *cut(rf_onnx_node *n, const char *x, int64_t axis, int64_t first, int64_t end,
                       int64_t stride)
{
    const int64_t numbers[] = { first, end, axis, stride };
    const char *in[1 + RF_LENGTH(numbers)] = { x };
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        in[1 + i] = rf_onnx_ints(n->file, &numbers[i], 1);
    return rf_onnx_add_node(n->file, "Slice", in, RF_LENGTH(in), NULL);
}

static const char *flip(rf_onnx_node *n, const char *x, int64_t axis)
{
    return cut(n, x, axis, -1, INT64_MIN, -1);
}

static const char *split(rf_onnx_node *n)
{
    bool has_sizes = n->source->n_in == 3; /* SplitV, whose inputs come in another order */
    int64_t axis = axis_input(n, has_sizes ? 2 : 0);
    int64_t first = 0, length = 0;
    for (size_t i = 0; i <= n->output; i++) {
        rf_shape part = n->source->out[i].shape;
        first += length;
        length = part.rank > 0 ? part.dims[axis < 0 ? axis + part.rank : axis] : RF_UNKNOWN;
        if (length == RF_UNKNOWN)
            return rf_onnx_refuse(n, "the length of the axis that is split");
    }
    return cut(n, rf_onnx_input(n, has_sizes ? 0 : 1), axis, first, first + length, 1);
}

static const char *reverse(rf_onnx_node *n)
{
    rf_int_list axes = rf_onnx_input_ints(n, 1);
    const char *x = rf_onnx_input(n, 0);
    for (size_t i = 0; i < axes.count; i++)
        x = flip(n, x, axes.at[i]);
    return x;
}

static const char *slice(rf_onnx_node *n)
{
    rf_int_list first = rf_onnx_input_ints(n, 1), size = rf_onnx_input_ints(n, 2);
    const char *x = rf_onnx_input(n, 0);
    for (size_t i = 0; i < RF_MIN(first.count, size.count); i++)
        if (first.at[i] || size.at[i] >= 0)
            x = cut(n, x, (int64_t)i, first.at[i],
                    size.at[i] < 0 ? INT64_MAX : first.at[i] + size.at[i], 1);
    return x;
}

static bool is_masked(const rf_onnx_node *n, const char *mask, size_t index)
{
    return (uint64_t)attr_of(n, mask) >> index & 1;
}

/* Going backward, ONNX clamps bounds otherwise than we do, and ONNX Runtime takes the largest
 * integers for "to the start". So the axis is flipped, where index i is -1 - i, and cut forward. */
static const char *cut_range(rf_onnx_node *n, const char *x, int64_t axis, size_t part)
{
    int64_t first = rf_tensor_int(rf_edge_tensor(n->source->in[1]), part);
    int64_t end = rf_tensor_int(rf_edge_tensor(n->source->in[2]), part);
    int64_t stride = rf_tensor_int(rf_edge_tensor(n->source->in[3]), part);
    if (stride < 0) {
        x = flip(n, x, axis);
        first = -1 - first;
        end = -1 - end;
        stride = -RF_MAX(stride, -INT32_MAX);
    }
    first = is_masked(n, "begin_mask", part) ? 0 : first;
    end = is_masked(n, "end_mask", part) ? INT64_MAX : end;
    bool is_whole = first == 0 && end == INT64_MAX && stride == 1;
    return is_whole ? x : cut(n, x, axis, first, end, RF_MIN(stride, INT32_MAX));
}

/* One op for each part of the subscript, so `axis` counts the result's axes. */
static const char *strided_slice(rf_onnx_node *n)
{
    rf_int_list first = rf_onnx_input_ints(n, 1), end = rf_onnx_input_ints(n, 2),
                strides = rf_onnx_input_ints(n, 3);
    size_t count = RF_MIN(RF_MIN(first.count, end.count), strides.count);
    const char *x = rf_onnx_input(n, 0);
    int64_t axis = 0, rank = n->source->out[0].shape.rank;
    for (size_t i = 0; i < count; i++) {
        if (is_masked(n, "ellipsis_mask", i)) {
            if (rank == RF_UNKNOWN)
                return rf_onnx_refuse(n, "the rank of what an ellipsis skips");
            axis = rank;
            for (size_t later = i + 1; later < count; later++)
                axis -= is_masked(n, "new_axis_mask", later) ||
                        !is_masked(n, "shrink_axis_mask", later);
        } else if (is_masked(n, "new_axis_mask", i)) {
            x = RF_ONNX_OP(n, "Unsqueeze", x, RF_ONNX_INTS(n, axis));
            axis++;
        } else if (is_masked(n, "shrink_axis_mask", i)) {
            x = take(n, x, rf_onnx_scalar(n->file, RF_INT64, (double)first.at[i]), axis);
        } else {
            x = cut_range(n, x, axis, i);
            axis++;
        }
    }
    return x;
}

const rf_onnx_rule rf_onnx_array_rules[] = {
    { "Shape", "Shape", measure },
    { "Size", "Size", measure },
    { "Reshape", NULL, reshape },
    { "BroadcastTo", "Expand", with_lengths },
    { "Tile", "Tile", with_lengths },
    { "Fill", NULL, fill },
    { "Range", NULL, range },
    { "Cumsum", NULL, running_sum },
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
    { "UnsortedSegmentSum", NULL, segment_sum },
    { "Unpack", NULL, unpack },
    { "Split", NULL, split },
    { "SplitV", NULL, split },
    { "ReverseV2", NULL, reverse },
    { "Slice", NULL, slice },
    { "StridedSlice", NULL, strided_slice },
    { 0 },
};
