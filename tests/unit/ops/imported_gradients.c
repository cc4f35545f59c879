/* Our gradients of the ops that only imported graphs have, by finite differences. */
#include "graph/graph.h"
#include "support/gradient_check.h"

typedef struct {
    const char *op;
    const rf_attr *attrs;
} call;

static rf_value add(rf_graph *g, const call *c, const rf_value *in, size_t n_in)
{
    return rf_graph_add(g, rf_op_def_find(c->op), NULL, in, n_in, c->attrs);
}

static rf_value int32s(rf_graph *g, rf_shape shape, const int32_t *values)
{
    return rf_constant(g, rf_tensor_view(RF_INT32, shape, values));
}

#define INT32S(...)                                                 \
    int32s(g, RF_SHAPE((int64_t)RF_COUNT_OF(int32_t, __VA_ARGS__)), \
           (const int32_t[]){ __VA_ARGS__ })
#define PAIRS(...)                                                         \
    int32s(g, RF_SHAPE((int64_t)RF_COUNT_OF(int32_t, __VA_ARGS__) / 2, 2), \
           (const int32_t[]){ __VA_ARGS__ })
#define LIST_ATTR(name, ...) \
    RF_ATTR_INTS(name, ((const int64_t[]){ __VA_ARGS__ }), RF_COUNT_OF(int64_t, __VA_ARGS__))
#define NCHW RF_ATTR_STRING("data_format", "NCHW")
#define OF_SHAPE(...)                  \
    {                                  \
        .shape = RF_SHAPE(__VA_ARGS__) \
    }

/* Defines a function that applies the op in its context to the inputs listed. */
#define ON(function, ...)                                                         \
    static rf_value function(rf_graph *g, const rf_value *x, const void *context) \
    {                                                                             \
        return add(g, context, RF_LIST(__VA_ARGS__));                             \
    }

#define CHECK(function, op, attrs, ...) \
    test_check_gradients(op, function, &(const call){ op, attrs }, TEST_INPUTS(__VA_ARGS__))

ON(on_one, x[0])
ON(on_two, x[0], x[1])

START_TEST(element_wise_ops)
{
    static const double values[] = { -7, -2, -0.3, 0.4, 3, 6.5 };
    static const char *const unary[] = { "Relu6",    "LeakyRelu", "Elu",     "Selu",
                                         "Softplus", "Softsign",  "Snapshot" };
    static const char *const smooth[] = { "Expm1", "Erf", "Erfc", "L2Loss" };
    static const char *const binary[] = { "Add", "Div", "DivNoNan", "MulNoNan", "Xdivy", "Xlogy" };
    for (int i = 0; i < LENGTH(unary); i++)
        CHECK(on_one, unary[i], NULL, { .shape = RF_SHAPE(2, 3), .values = values });
    for (int i = 0; i < LENGTH(smooth); i++)
        CHECK(on_one, smooth[i], NULL, OF_SHAPE(2, 3));
    for (int i = 0; i < LENGTH(binary); i++)
        CHECK(on_two, binary[i], NULL, OF_SHAPE(2, 1), { RF_SHAPE(3), 0.5, 2, NULL });
    CHECK(on_two, "LeakyReluGrad", RF_ATTRS(RF_ATTR_FLOAT("alpha", -0.5F)), OF_SHAPE(6),
          { .shape = RF_SHAPE(6), .values = values });
    CHECK(on_two, "Relu6Grad", NULL, OF_SHAPE(6), { .shape = RF_SHAPE(6), .values = values });
}
END_TEST

ON(choose_rows, rf_cast(g, INT32S(1, 0, 1), RF_BOOL), x[0], x[1])
ON(along_last_axis, x[0], rf_scalar(g, RF_INT32, -1))
ON(with_vector, x[0], INT32S(2, 1, 3))
ON(reverse, x[0], INT32S(-1, 0))
ON(strided, x[0], INT32S(-1, 0, 1), INT32S(0, 0, 2), INT32S(-2, 1, 1))
ON(unstrided, INT32S(5), INT32S(4), INT32S(0), INT32S(-2), x[0])
ON(pad_with, x[0], PAIRS(1, 0, 2, 1), x[1])
ON(one_hot, INT32S(2, -1, 0), rf_scalar(g, RF_INT32, 3), x[0], x[1])
ON(in_blocks, x[0], INT32S(2, 3), PAIRS(1, 0, 0, 2))

/* Leaves the middle part unused. */
static rf_value outer_parts(rf_graph *g, rf_value parts, int axis)
{
    return rf_concat(g, RF_LIST(rf_value_output(parts, 2), parts), axis);
}

static rf_value split(rf_graph *g, const rf_value *x, const void *context)
{
    return outer_parts(g, add(g, context, RF_LIST(rf_scalar(g, RF_INT32, -1), x[0])), 1);
}

static rf_value split_by_sizes(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value sizes = INT32S(1, 2, -1);
    return outer_parts(g, add(g, context, RF_LIST(x[0], sizes, rf_scalar(g, RF_INT32, 1))), 1);
}

START_TEST(rearranging_ops)
{
    CHECK(choose_rows, "Select", NULL, OF_SHAPE(3, 2), OF_SHAPE(3, 2));
    CHECK(along_last_axis, "Cumsum", RF_ATTRS(RF_ATTR_BOOL("exclusive", true)), OF_SHAPE(2, 4));
    CHECK(with_vector, "Tile", NULL, OF_SHAPE(3, 2, 2));
    CHECK(reverse, "ReverseV2", NULL, OF_SHAPE(3, 2, 2));
    CHECK(strided, "StridedSlice",
          RF_ATTRS(RF_ATTR_INT("end_mask", 1), RF_ATTR_INT("ellipsis_mask", 2),
                   RF_ATTR_INT("shrink_axis_mask", 4)),
          OF_SHAPE(5, 2, 3));
    CHECK(unstrided, "StridedSliceGrad", NULL, OF_SHAPE(2));
    CHECK(pad_with, "PadV2", NULL, OF_SHAPE(2, 3), { .shape = RF_SCALAR });
    CHECK(one_hot, "OneHot", NULL, { .shape = RF_SCALAR }, { .shape = RF_SCALAR });
    CHECK(in_blocks, "SpaceToBatchND", NULL, OF_SHAPE(2, 3, 4));
    CHECK(in_blocks, "BatchToSpaceND", NULL, OF_SHAPE(6, 2, 2));
    CHECK(split, "Split", RF_ATTRS(RF_ATTR_INT("num_split", 3)), OF_SHAPE(2, 6));
    CHECK(split_by_sizes, "SplitV", RF_ATTRS(RF_ATTR_INT("num_split", 3)), OF_SHAPE(2, 6));
}
END_TEST

ON(at_pairs, x[0], PAIRS(1, 0, 2, 2, 1, 0))
ON(gather_per_example, x[0], PAIRS(1, 0, 2, 2), rf_scalar(g, RF_INT32, 2))
ON(scatter, PAIRS(1, 0, 2, 2, 1, 0), x[0], INT32S(3, 3, 2))
ON(sum_segments, x[0], INT32S(1, -1, 1, 0), rf_scalar(g, RF_INT32, 3))
ON(stitch, INT32S(3, 0), INT32S(1, 4, 2), x[0], x[1])

static rf_value partition(rf_graph *g, const rf_value *x, const void *context)
{
    return outer_parts(g, add(g, context, RF_LIST(x[0], PAIRS(2, 0, 1, 2))), 0);
}

START_TEST(indexing_ops)
{
    CHECK(at_pairs, "Gather", NULL, OF_SHAPE(4, 2));
    CHECK(at_pairs, "GatherNd", NULL, OF_SHAPE(3, 3, 2));
    CHECK(gather_per_example, "GatherV2", RF_ATTRS(RF_ATTR_INT("batch_dims", 1)),
          OF_SHAPE(2, 2, 3, 2));
    CHECK(scatter, "ScatterNd", NULL, OF_SHAPE(3, 2));
    CHECK(sum_segments, "UnsortedSegmentSum", NULL, OF_SHAPE(4, 2));
    CHECK(stitch, "DynamicStitch", NULL, OF_SHAPE(2, 2), OF_SHAPE(3, 2));
    CHECK(partition, "DynamicPartition", RF_ATTRS(RF_ATTR_INT("num_partitions", 3)),
          OF_SHAPE(2, 2, 3));
}
END_TEST

ON(normalize, x[0], x[1], x[2], x[1], x[2])

START_TEST(network_ops)
{
    const rf_attr *same =
        RF_ATTRS(LIST_ATTR("strides", 1, 2, 1, 1), RF_ATTR_STRING("padding", "SAME"),
                 LIST_ATTR("dilations", 1, 1, 2, 1));
    const rf_attr *planar =
        RF_ATTRS(LIST_ATTR("strides", 1, 1, 2, 1), RF_ATTR_STRING("padding", "SAME"), NCHW);
    CHECK(on_two, "DepthwiseConv2dNative", same, OF_SHAPE(2, 4, 3, 3), OF_SHAPE(3, 2, 3, 1));
    CHECK(on_two, "DepthwiseConv2dNative", planar, OF_SHAPE(2, 3, 4, 2), OF_SHAPE(3, 2, 3, 2));
    CHECK(on_two, "Conv2D", same, OF_SHAPE(2, 4, 3, 4), OF_SHAPE(3, 2, 2, 6));
    CHECK(on_two, "Conv2D", planar, OF_SHAPE(2, 3, 4, 2), OF_SHAPE(3, 2, 3, 2));

    const rf_attr *pool = RF_ATTRS(planar[0], planar[1], NCHW, LIST_ATTR("ksize", 1, 1, 3, 2));
    CHECK(on_one, "MaxPool", pool, OF_SHAPE(1, 2, 4, 3));
    CHECK(on_one, "AvgPool", pool, OF_SHAPE(1, 2, 4, 3));
    CHECK(on_one, "MaxPool",
          RF_ATTRS(LIST_ATTR("ksize", 1, 1, 1, 2), LIST_ATTR("strides", 1, 1, 1, 2), planar[1]),
          OF_SHAPE(1, 2, 2, 4));
    CHECK(on_two, "BiasAdd", RF_ATTRS(NCHW), OF_SHAPE(2, 3, 4), OF_SHAPE(3));
    CHECK(on_one, "BiasAddGrad", RF_ATTRS(NCHW), OF_SHAPE(2, 3, 4));
    CHECK(normalize, "FusedBatchNorm", RF_ATTRS(NCHW), OF_SHAPE(2, 3, 2, 2), OF_SHAPE(3),
          OF_SHAPE(3));
    CHECK(on_two, "BatchMatMul", RF_ATTRS(RF_ATTR_BOOL("adj_y", true)), OF_SHAPE(2, 3, 4),
          OF_SHAPE(2, 2, 4));
}
END_TEST

START_TEST(trigonometry)
{
    static const char *const ops[] = { "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh" };
    for (int i = 0; i < LENGTH(ops); i++)
        CHECK(on_one, ops[i], NULL, { RF_SHAPE(5), -0.8, 0.8, NULL });
    CHECK(on_one, "Acosh", NULL, { RF_SHAPE(5), 1.3, 4, NULL });
    CHECK(on_two, "Atan2", NULL, { RF_SHAPE(2, 1), 0.5, 2, NULL }, OF_SHAPE(3));
}
END_TEST

ON(top_two, x[0], rf_scalar(g, RF_INT32, 2))
ON(mirror, x[0], PAIRS(1, 0, 2, 1))
ON(roll, x[0], INT32S(1, -4), INT32S(0, -1))
ON(change_two, x[0], PAIRS(1, 0, 0, 2), x[1])

START_TEST(ops_that_pick_and_replace)
{
    static const double apart[] = { 0.3, -2, 0.9, 4, 0.1, -0.5 }, updates[] = { 1, 2 };
    CHECK(top_two, "TopKV2", NULL, { .shape = RF_SHAPE(2, 3), .values = apart });
    CHECK(mirror, "MirrorPad", RF_ATTRS(RF_ATTR_STRING("mode", "REFLECT")), OF_SHAPE(2, 3));
    CHECK(mirror, "MirrorPadGrad", RF_ATTRS(RF_ATTR_STRING("mode", "SYMMETRIC")), OF_SHAPE(2, 5));
    CHECK(roll, "Roll", NULL, OF_SHAPE(2, 3));
    static const char *const scatters[] = { "TensorScatterUpdate", "TensorScatterAdd",
                                            "TensorScatterSub", "TensorScatterMin",
                                            "TensorScatterMax" };
    for (int i = 0; i < LENGTH(scatters); i++)
        CHECK(change_two, scatters[i], NULL, { .shape = RF_SHAPE(2, 3), .values = apart },
              { .shape = RF_SHAPE(2), .values = updates });
}
END_TEST

#define INT32(value) rf_scalar(g, RF_INT32, value)

ON(band_of, x[0], INT32S(-1, 1), x[1])
ON(set_band, x[0], x[1], INT32S(-1, 1))
ON(around_band, x[0], INT32S(-1, 1), INT32(2), INT32(-1), x[1])
ON(update_slice, x[0], INT32S(0, 2), INT32S(2, -4), INT32S(1, -2), x[1])
ON(among_defaults, PAIRS(0, 1, 1, 2), INT32S(2, 3), x[0], x[1])

START_TEST(bands_and_slices)
{
    const test_input scalar = { .shape = RF_SCALAR };
    CHECK(band_of, "MatrixDiagPartV3", NULL, OF_SHAPE(2, 3, 3), scalar);
    CHECK(set_band, "MatrixSetDiagV3", NULL, OF_SHAPE(2, 3), OF_SHAPE(3, 2));
    CHECK(around_band, "MatrixDiagV3", NULL, OF_SHAPE(3, 2), scalar);
    CHECK(update_slice, "TensorStridedSliceUpdate", NULL, OF_SHAPE(3, 3), OF_SHAPE(1, 2, 1));
    CHECK(among_defaults, "SparseToDense", NULL, OF_SHAPE(2), scalar);
    CHECK(among_defaults, "SparseToDense", NULL, scalar, scalar);
}
END_TEST

ON(by_unsorted_ids, x[0], INT32S(2, 0, -1, 2, 0, 3), INT32(5))
ON(by_sorted_ids, x[0], INT32S(0, 0, 2, 2, 2, 3))
ON(by_picked_rows, x[0], INT32S(1, 0, 1, 2), INT32S(0, 2, 2, 2))

START_TEST(segments)
{
    static const double apart[] = { 0, -2, 0.9, 4, 0.1, -0.5 };
    const test_input rows = { .shape = RF_SHAPE(6), .values = apart };
    CHECK(by_unsorted_ids, "UnsortedSegmentProd", NULL, rows);
    CHECK(by_sorted_ids, "SegmentMax", NULL, rows);
    CHECK(by_sorted_ids, "SegmentMin", NULL, rows);
    CHECK(by_sorted_ids, "SegmentMean", NULL, OF_SHAPE(6, 2));
    CHECK(by_picked_rows, "SparseSegmentSqrtN", NULL, OF_SHAPE(3, 2));
}
END_TEST

/* The op's own derivative holds only for labels that sum to 1. */
static rf_value cross_entropy(rf_graph *g, const rf_value *x, const void *context)
{
    return add(g, context, RF_LIST(x[0], rf_softmax(g, x[1])));
}

START_TEST(cross_entropy_with_broadcasting)
{
    CHECK(cross_entropy, "SoftmaxCrossEntropyWithLogits", NULL, OF_SHAPE(2, 3), OF_SHAPE(3));
    CHECK(cross_entropy, "SoftmaxCrossEntropyWithLogits", NULL, OF_SHAPE(1, 3), OF_SHAPE(2, 3));
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, element_wise_ops);
    tcase_add_test(cases, rearranging_ops);
    tcase_add_test(cases, indexing_ops);
    tcase_add_test(cases, network_ops);
    tcase_add_test(cases, trigonometry);
    tcase_add_test(cases, bands_and_slices);
    tcase_add_test(cases, segments);
    tcase_add_test(cases, ops_that_pick_and_replace);
    tcase_add_test(cases, cross_entropy_with_broadcasting);
}
