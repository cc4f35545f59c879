/* The GPU's convolutions, pooling, warping and batch norm, against the CPU's. Each test runs for
 * both float types. */
#include "support/gpu_check.h"

#define ROUNDING 64 /* epsilons, since sums are taken in another order */

#define X(...) test_plain(test_dtypes[_i], RF_SHAPE(__VA_ARGS__))
#define FOUR(name, ...) RF_ATTR_INTS(name, ((const int64_t[]){ __VA_ARGS__ }), 4)
#define PADDING(name) RF_ATTR_STRING("padding", name)
#define NCHW RF_ATTR_STRING("data_format", "NCHW")

static rf_tensor sizes_of(rf_tensor x)
{
    const int64_t *dims = x.shape.dims;
    return TEST_INTS((int32_t)dims[0], (int32_t)dims[1], (int32_t)dims[2], (int32_t)dims[3]);
}

/* `ops` make y, x and the filter. */
static void check_conv(const char *const ops[3], rf_tensor x, rf_tensor filter, rf_tensor y,
                       const rf_attr *attrs)
{
    CHECK_GPU(ops[0], TEST_TENSORS(x, filter), attrs, ROUNDING);
    CHECK_GPU(ops[1], TEST_TENSORS(sizes_of(x), filter, y), attrs, ROUNDING);
    CHECK_GPU(ops[2], TEST_TENSORS(x, sizes_of(filter), y), attrs, ROUNDING);
}

START_TEST(convolutions)
{
    static const char *const full[] = { "Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter" };
    static const char *const depthwise[] = { "DepthwiseConv2dNative",
                                             "DepthwiseConv2dNativeBackpropInput",
                                             "DepthwiseConv2dNativeBackpropFilter" };
    const rf_attr *plain = RF_ATTRS(FOUR("strides", 1, 1, 1, 1), PADDING("SAME"));
    check_conv(full, X(3, 7, 6, 5), X(3, 2, 5, 9), X(3, 7, 6, 9), plain);
    check_conv(full, X(2, 5, 5, 6), X(3, 3, 2, 9), X(2, 5, 5, 9), plain); /* in three sets */
    check_conv(full, X(0, 5, 5, 2), X(3, 3, 2, 4), X(0, 5, 5, 4), plain);
    check_conv(depthwise, X(2, 5, 4, 3), X(3, 3, 3, 2), X(2, 5, 4, 6), plain);
    check_conv(full, X(2, 8, 9, 3), X(3, 3, 3, 4), X(2, 4, 3, 4),
               RF_ATTRS(FOUR("strides", 1, 2, 3, 1), PADDING("SAME")));
    check_conv(full, X(2, 3, 9, 8), X(3, 2, 3, 4), X(2, 4, 5, 4),
               RF_ATTRS(FOUR("strides", 1, 1, 1, 2), FOUR("dilations", 1, 1, 2, 1),
                        PADDING("VALID"), NCHW));
}
END_TEST

/* Whole numbers make ties, and a made-up y has maxima that no pixel reaches. */
static void check_pool(rf_dtype dtype, rf_shape images, rf_shape pooled, const rf_attr *attrs,
                       bool averages)
{
    rf_tensor x = test_plain(dtype, images), y = test_plain(dtype, pooled),
              dy = test_plain(dtype, pooled);
    if (averages) {
        CHECK_GPU("AvgPool", &x, 1, attrs);
        CHECK_GPU("AvgPoolGrad", TEST_TENSORS(sizes_of(x), dy), attrs);
    }
    CHECK_GPU("MaxPool", TEST_TENSORS(test_awkward(dtype, images)), attrs);
    for (size_t i = 0; i < rf_tensor_count(&x); i++)
        test_set(&x, i, floor(rf_tensor_at(&x, (int64_t)i)));
    for (size_t i = 0; i < rf_tensor_count(&y); i++)
        test_set(&y, i, floor(rf_tensor_at(&y, (int64_t)i)));
    CHECK_GPU("MaxPoolGrad", TEST_TENSORS(x, y, dy), attrs);
}

START_TEST(pooling)
{
    rf_dtype dtype = test_dtypes[_i];
    check_pool(dtype, RF_SHAPE(3, 7, 9, 5), RF_SHAPE(3, 3, 4, 5),
               RF_ATTRS(FOUR("ksize", 1, 2, 2, 1), FOUR("strides", 1, 2, 2, 1), PADDING("VALID")),
               true);
    check_pool(dtype, RF_SHAPE(2, 8, 7, 3), RF_SHAPE(2, 4, 7, 3),
               RF_ATTRS(FOUR("ksize", 1, 3, 4, 1), FOUR("strides", 1, 2, 1, 1), PADDING("SAME")),
               true);
    check_pool(
        dtype, RF_SHAPE(2, 9, 8, 7), RF_SHAPE(2, 9, 3, 2),
        RF_ATTRS(FOUR("ksize", 1, 1, 2, 1), FOUR("strides", 1, 1, 3, 4), PADDING("SAME"), NCHW),
        true);
    check_pool(dtype, RF_SHAPE(2, 3, 4, 6), RF_SHAPE(2, 3, 4, 2),
               RF_ATTRS(FOUR("ksize", 1, 1, 1, 3), FOUR("strides", 1, 1, 1, 3), PADDING("VALID")),
               false);
    const int64_t paddings[] = { 0, 0, 2, 1, 0, 2, 0, 0 };
    check_pool(dtype, RF_SHAPE(1, 4, 4, 2), RF_SHAPE(1, 5, 4, 2),
               RF_ATTRS(FOUR("ksize", 1, 3, 3, 1), FOUR("strides", 1, 1, 1, 1), PADDING("EXPLICIT"),
                        RF_ATTR_INTS("explicit_paddings", paddings, 8)),
               false);
}
END_TEST

START_TEST(warping)
{
    static const char *const modes[] = { "REFLECT", "CONSTANT", "NEAREST", "WRAP" };
    rf_tensor images = X(9, 5, 7, 3), flips = test_plain(RF_BOOL, RF_SHAPE(9, 2));
    rf_tensor shifts = test_between(RF_FLOAT64, flips.shape, -16, 16);
    test_with(test_with(test_with(shifts, 0, 0), 1, -2), 4, 3);
    for (int i = 0; i < 2 * LENGTH(modes); i++)
        CHECK_GPU("RfWarpImages", TEST_TENSORS(images, flips, shifts),
                  RF_ATTRS(RF_ATTR_STRING("fill_mode", modes[i / 2]),
                           RF_ATTR_FLOAT("fill_value", 0.3F), RF_ATTR_BOOL("adjoint", i % 2)));
    CHECK_GPU("RfWarpImages", TEST_TENSORS(images, flips, test_with(shifts, 7, NAN)),
              .fails = true);
}
END_TEST

static void check_batch_norm(rf_dtype dtype, rf_shape shape, const char *format)
{
    const rf_shape channels = RF_SHAPE(shape.dims[format[1] == 'C' ? 1 : shape.rank - 1]);
    rf_tensor x = test_between(dtype, shape, 9, 12), dy = test_between(dtype, shape, -1, 2);
    rf_tensor scale = test_plain(dtype, channels), offset = test_plain(dtype, channels);
    rf_tensor mean = test_between(dtype, channels, 9, 10),
              variance = test_between(dtype, channels, 1, 2);
    rf_tensor none = test_zeros(dtype, RF_SHAPE(0));
    const rf_attr layout = RF_ATTR_STRING("data_format", format);
    const rf_attr *training = RF_ATTRS(layout),
                  *inference = RF_ATTRS(layout, RF_ATTR_BOOL("is_training", false));
    const rf_attr *moving = RF_ATTRS(layout, RF_ATTR_FLOAT("exponential_avg_factor", 0.25F));
    const double tolerance = 8 * ROUNDING; /* the CPU adds its terms one after another */

    CHECK_GPU("FusedBatchNormV3", TEST_TENSORS(x, scale, offset, none, none), training, tolerance);
    CHECK_GPU("FusedBatchNormV2", TEST_TENSORS(x, scale, offset, mean, variance), moving,
              tolerance);
    CHECK_GPU("FusedBatchNorm", TEST_TENSORS(x, scale, offset, mean, variance), inference);
    CHECK_GPU("FusedBatchNormGradV3", TEST_TENSORS(dy, x, scale, mean, variance, none), training,
              tolerance);
    CHECK_GPU("FusedBatchNormGradV2", TEST_TENSORS(dy, x, scale, mean, variance), training,
              tolerance);
    CHECK_GPU("FusedBatchNormGrad", TEST_TENSORS(dy, x, scale, mean, variance), inference,
              tolerance);

    size_t columns = (size_t)channels.dims[0];
    rf_tensor totals = test_between(RF_FLOAT64, RF_SHAPE(3, channels.dims[0]), 50, 60);
    for (size_t j = 0; j < columns; j++)
        test_with(test_with(totals, j, 40), 2 * columns + j, 200);
    rf_tensor sums = test_plain(RF_FLOAT64, RF_SHAPE(2, channels.dims[0]));
    CHECK_GPU("RfBatchNormTotals", &x, 1, training, tolerance);
    CHECK_GPU("RfSyncBatchNorm",
              TEST_TENSORS(x, scale, offset, mean, variance, totals, test_scalar(dtype, 4)),
              moving);
    CHECK_GPU("RfSyncBatchNormSums", TEST_TENSORS(dy, x, scale, mean, variance), training,
              tolerance);
    CHECK_GPU("RfSyncBatchNormGrad", TEST_TENSORS(dy, x, scale, mean, variance, sums), training);
}

START_TEST(batch_norm)
{
    check_batch_norm(test_dtypes[_i], RF_SHAPE(3, 5, 7, 37), "NHWC");
    check_batch_norm(test_dtypes[_i], RF_SHAPE(4203, 3), "NHWC"); /* in splits */
    check_batch_norm(test_dtypes[_i], RF_SHAPE(2, 9, 4, 3), "NCHW");
    check_batch_norm(test_dtypes[_i], RF_SHAPE(1, 300), "NHWC");
    check_batch_norm(test_dtypes[_i], RF_SHAPE(0, 4), "NHWC");
    check_batch_norm(test_dtypes[_i], RF_SHAPE(4, 0), "NHWC");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, convolutions, 0, 2);
    tcase_add_loop_test(cases, pooling, 0, 2);
    tcase_add_loop_test(cases, warping, 0, 2);
    tcase_add_loop_test(cases, batch_norm, 0, 2);
}
