/* GPU kernels that move elements, against the CPU's. Each test runs for every size of element. */
#include "support/gpu_check.h"

static const rf_dtype dtypes[] = { RF_UINT8, RF_INT16, RF_FLOAT32, RF_FLOAT64 };

#define X(...) test_plain(dtypes[_i], RF_SHAPE(__VA_ARGS__))
#define ONE test_plain(dtypes[_i], RF_SCALAR)
#define AXIS(axis) test_scalar(RF_INT32, axis)

START_TEST(copies_and_fills)
{
    CHECK_GPU("Snapshot", TEST_TENSORS(X(16, 33)));
    CHECK_GPU("RfPeek", TEST_TENSORS(X(16, 33)));
    CHECK_GPU("RfSnapshot", TEST_TENSORS(X(7, 5)));
    CHECK_GPU("IdentityN", TEST_TENSORS(X(3), X(0), ONE, TEST_INTS(1, 2)));
    CHECK_GPU("RfLateReshape", TEST_TENSORS(X(4, 3), TEST_INTS(12)));
    CHECK_GPU("ZerosLike", TEST_TENSORS(X(5, 61)));
    CHECK_GPU("OnesLike", TEST_TENSORS(X(5, 61)));
    CHECK_GPU("Fill", TEST_TENSORS(TEST_INTS(7, 43), ONE));
    CHECK_GPU("Fill", TEST_TENSORS(TEST_INTS(7, 0), ONE));
    for (int axis = -1; axis < 2; axis++)
        CHECK_GPU("OneHot",
                  TEST_TENSORS(test_between(RF_INT64, RF_SHAPE(9, 5), -2, 9), AXIS(7), ONE, ONE),
                  RF_ATTRS(RF_ATTR_INT("axis", axis)));
}
END_TEST

START_TEST(repeats)
{
    CHECK_GPU("BroadcastTo", TEST_TENSORS(ONE, TEST_INTS(3, 100)));
    CHECK_GPU("BroadcastTo", TEST_TENSORS(X(5, 1, 16), TEST_INTS(2, 5, 3, 16)));
    CHECK_GPU("BroadcastTo", TEST_TENSORS(X(40, 1), TEST_INTS(40, 35)));
    CHECK_GPU("Tile", TEST_TENSORS(X(2, 3, 1, 4), TEST_INTS(3, 1, 5, 2)));
    CHECK_GPU("Tile", TEST_TENSORS(X(2, 0), TEST_INTS(3, 2)));
    CHECK_GPU("Tile", TEST_TENSORS(X(2, 2, 2, 2, 2), TEST_INTS(2, 2, 2, 2, 2)), .on_host = true);
}
END_TEST

START_TEST(reorders)
{
    CHECK_GPU("Transpose", TEST_TENSORS(X(33, 70), TEST_INTS(1, 0)));
    CHECK_GPU("Transpose", TEST_TENSORS(X(2, 9, 3, 37), TEST_INTS(2, -1, 0, 1)));
    CHECK_GPU("Transpose", TEST_TENSORS(X(3, 5, 7, 16), TEST_INTS(0, 2, 1, 3)));
    CHECK_GPU("Transpose",
              TEST_TENSORS(X(2, 2, 2, 2, 2, 2, 2, 3), TEST_INTS(7, 6, 5, 4, 3, 2, 1, 0)));
    CHECK_GPU("Transpose", TEST_TENSORS(X(9, 0, 9), TEST_INTS(2, 1, 0)));
    CHECK_GPU("ReverseV2", TEST_TENSORS(X(4, 5, 16), TEST_INTS(0, 2)));
    CHECK_GPU("ReverseV2", TEST_TENSORS(X(4, 5, 16), TEST_INTS(1)));
    CHECK_GPU("ReverseV2", TEST_TENSORS(X(4), TEST_INTS(1)), .fails = true);
}
END_TEST

START_TEST(slices)
{
    CHECK_GPU("Slice", TEST_TENSORS(X(6, 7, 32), TEST_INTS(1, 2, 16), TEST_INTS(4, -1, 16)));
    CHECK_GPU("Slice", TEST_TENSORS(X(9, 11), TEST_INTS(0, 3), TEST_INTS(9, 1)));
    CHECK_GPU("Slice", TEST_TENSORS(X(9), TEST_INTS(9), TEST_INTS(0)));
    rf_tensor paddings = TEST_INTS(1, 2, 3, 0);
    paddings.shape = RF_SHAPE(2, 2);
    CHECK_GPU("Pad", TEST_TENSORS(X(17, 13), paddings));
    CHECK_GPU("PadV2", TEST_TENSORS(X(17, 13), paddings, ONE));
    CHECK_GPU("PadV2", TEST_TENSORS(X(0, 13), paddings, ONE));

    rf_tensor begin = TEST_INTS(2, -1, 1), end = TEST_INTS(3, 0, 30), strides = TEST_INTS(1, -2, 3);
    const rf_attr *masks = RF_ATTRS(RF_ATTR_INT("shrink_axis_mask", 1));
    CHECK_GPU("StridedSlice", TEST_TENSORS(X(4, 9, 31), begin, end, strides), masks);
    CHECK_GPU("StridedSliceGrad", TEST_TENSORS(TEST_INTS(4, 9, 31), begin, end, strides, X(4, 10)),
              masks);
    CHECK_GPU("StridedSliceAssign", TEST_TENSORS(X(4, 9, 31), begin, end, strides, X(4, 1)), masks);
    CHECK_GPU("StridedSliceAssign",
              TEST_TENSORS(X(9), TEST_INTS(-1), TEST_INTS(-10), TEST_INTS(-1), X(9)));
}
END_TEST

START_TEST(joins_and_parts)
{
    CHECK_GPU("ConcatV2", TEST_TENSORS(X(37, 16), X(37, 0), X(37, 3), X(37, 29), AXIS(-1)));
    CHECK_GPU("ConcatV2", TEST_TENSORS(X(2, 8), X(300, 8), AXIS(0)));
    CHECK_GPU("Split", TEST_TENSORS(AXIS(1), X(5, 12, 3)), RF_ATTRS(RF_ATTR_INT("num_split", 4)));
    CHECK_GPU("SplitV", TEST_TENSORS(X(5, 12), TEST_INTS(1, -1, 0), AXIS(1)),
              RF_ATTRS(RF_ATTR_INT("num_split", 3)));

    rf_tensor many[35]; /* more than one launch takes */
    for (int i = 0; i < LENGTH(many); i++)
        many[i] = X(3, 2);
    CHECK_GPU("Pack", many, RF_LENGTH(many), RF_ATTRS(RF_ATTR_INT("axis", 1)));
    CHECK_GPU("Unpack", TEST_TENSORS(X(3, 16, 2)),
              RF_ATTRS(RF_ATTR_INT("axis", -2), RF_ATTR_INT("num", 16)));
}
END_TEST

START_TEST(shards)
{
    const rf_attr *whole =
        RF_ATTRS(RF_ATTR_SHAPE("shape", RF_SHAPE(11, 6)), RF_ATTR_INT("stride", 3));
    CHECK_GPU("RfJoin", TEST_TENSORS(X(4, 6), X(0, 6), X(7, 6)), whole);
    CHECK_GPU("RfInterleave", TEST_TENSORS(X(3, 6), X(1, 6), X(4, 6), X(3, 6)), whole);
    CHECK_GPU("RfStridedRows", TEST_TENSORS(X(33, 6)),
              RF_ATTRS(whole[0], whole[1], RF_ATTR_INT(RF_FIRST_ELEMENT_ATTR, 12)));
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, copies_and_fills, 0, LENGTH(dtypes));
    tcase_add_loop_test(cases, repeats, 0, LENGTH(dtypes));
    tcase_add_loop_test(cases, reorders, 0, LENGTH(dtypes));
    tcase_add_loop_test(cases, slices, 0, LENGTH(dtypes));
    tcase_add_loop_test(cases, joins_and_parts, 0, LENGTH(dtypes));
    tcase_add_loop_test(cases, shards, 0, LENGTH(dtypes));
}
