/* The GPU's reductions, products and softmax, against the CPU's. */
#include "support/gpu_check.h"

#define ROUNDING 32 /* epsilons, since sums are taken in another order */

#define X(...) test_plain(test_dtypes[_i], RF_SHAPE(__VA_ARGS__))

typedef struct {
    rf_shape shape;
    int32_t axes[3];
    size_t n_axes;
} reduction;

/* Along rows and down columns; in one pass and in two; over axes that are apart; and empty. */
static const reduction reductions[] = {
    { { 1, { 1 } }, { 0 }, 1 },
    { { 2, { 70, 3 } }, { 1 }, 1 },
    { { 2, { 3, 1030 } }, { -1 }, 1 },
    { { 2, { 131, 37 } }, { 0 }, 1 },
    { { 2, { 2, 300 } }, { 0 }, 1 },
    { { 1, { 17001 } }, { 0 }, 1 },
    { { 3, { 2, 4301, 3 } }, { 1 }, 1 },
    { { 2, { 0, 4 } }, { 1 }, 1 },
    { { 5, { 3, 4, 5, 2, 7 } }, { 0, 2, 4 }, 3 },
    { { 4, { 3, 4, 5, 6 } }, { 0, 2 }, 2 },
    { { 2, { 5, 6 } }, { 0 }, 0 },
    { { 3, { 2, 0, 4 } }, { 1, 2 }, 2 },
};

START_TEST(reductions_of_every_layout)
{
    const reduction *r = &reductions[_i];
    rf_tensor axes = test_ints(r->axes, r->n_axes);
    const rf_dtype dtypes[] = { RF_FLOAT32, RF_FLOAT64, RF_INT8, RF_INT64 };
    for (int i = 0; i < LENGTH(dtypes); i++) {
        bool is_float = rf_dtype_in(dtypes[i], RF_FLOATS);
        rf_tensor x =
            is_float ? test_between(dtypes[i], r->shape, -1, 2) : test_plain(dtypes[i], r->shape);
        CHECK_GPU("Sum", TEST_TENSORS(x, axes), .tolerance = ROUNDING);
        CHECK_GPU("Mean", TEST_TENSORS(x, axes), .tolerance = ROUNDING);
        CHECK_GPU(i % 2 ? "Max" : "Min", TEST_TENSORS(x, axes));
        if (is_float)
            CHECK_GPU("L2Loss", &x, 1, .tolerance = ROUNDING);
        if (r->n_axes == 1)
            CHECK_GPU(i % 2 ? "ArgMin" : "ArgMax",
                      TEST_TENSORS(x, test_scalar(RF_INT32, r->axes[0])));
    }
}
END_TEST

START_TEST(nans_and_ties)
{
    rf_tensor x = test_awkward(test_dtypes[_i], RF_SHAPE(700, 3)), axis = test_scalar(RF_INT32, 1);
    if (rf_dtype_in(x.dtype, RF_COMPLEXES)) {
        CHECK_GPU("Sum", TEST_TENSORS(x, axis), .on_host = true);
        return;
    }
    CHECK_GPU("ArgMax", TEST_TENSORS(x, axis));
    CHECK_GPU("ArgMin", TEST_TENSORS(x, axis), RF_ATTRS(RF_ATTR_TYPE("output_type", RF_INT16)));
    /* The tolerance is for the sign of a zero. */
    CHECK_GPU(x.dtype == RF_BOOL ? "Any" : "Max", TEST_TENSORS(x, axis), .tolerance = 0x1p-1000);
    CHECK_GPU(x.dtype == RF_BOOL ? "All" : "Min", TEST_TENSORS(x, axis), .tolerance = 0x1p-1000);
    if (x.dtype != RF_BOOL)
        CHECK_GPU("Prod", TEST_TENSORS(X(9, 11), axis), .tolerance = ROUNDING);
}
END_TEST

START_TEST(products)
{
    for (int flags = 0; flags < 4; flags++) {
        bool ta = flags & 1, tb = flags & 2;
        rf_tensor a = ta ? X(19, 7) : X(7, 19), b = tb ? X(33, 19) : X(19, 33);
        const rf_attr *attrs =
            RF_ATTRS(RF_ATTR_BOOL("transpose_a", ta), RF_ATTR_BOOL("transpose_b", tb),
                     RF_ATTR_BOOL(ta ? "relu" : NULL, true));
        CHECK_GPU("RfDense", TEST_TENSORS(a, b, X(33)), attrs, ROUNDING);
        CHECK_GPU("MatMul", TEST_TENSORS(a, b), RF_ATTRS(attrs[0], attrs[1]), ROUNDING);

        rf_tensor as = ta ? X(2, 3, 19, 7) : X(2, 3, 7, 19),
                  bs = tb ? X(2, 3, 33, 19) : X(2, 3, 19, 33);
        const rf_attr *adjoints = RF_ATTRS(RF_ATTR_BOOL("adj_x", ta), RF_ATTR_BOOL("adj_y", tb));
        CHECK_GPU("BatchMatMul", TEST_TENSORS(as, bs), adjoints, ROUNDING);
        CHECK_GPU("BatchMatMulV2", TEST_TENSORS(as, b), adjoints, ROUNDING);
        CHECK_GPU("BatchMatMulV2", TEST_TENSORS(a, bs), adjoints, ROUNDING);
    }
    const rf_attr *relu = RF_ATTRS(RF_ATTR_BOOL("relu", true));
    CHECK_GPU("RfDense", TEST_TENSORS(test_with(X(3, 4), 5, NAN), X(4, 5), X(5)), relu, ROUNDING);
    CHECK_GPU("RfDense", TEST_TENSORS(X(3, 0), X(0, 5), X(5)), relu);
    CHECK_GPU("MatMul", TEST_TENSORS(X(3, 0), X(0, 5)));
    CHECK_GPU("MatMul", TEST_TENSORS(X(0, 2), X(2, 5)));
    CHECK_GPU("BatchMatMulV2", TEST_TENSORS(X(2, 1, 3, 4), X(5, 4, 3)), .on_host = true);
}
END_TEST

START_TEST(biases)
{
    const rf_attr *first = RF_ATTRS(RF_ATTR_STRING("data_format", "NCHW"));
    CHECK_GPU("BiasAdd", TEST_TENSORS(X(5, 7, 13), X(13)));
    CHECK_GPU("BiasAdd", TEST_TENSORS(X(2, 9, 3, 5), X(9)), first);
    CHECK_GPU("BiasAddGrad", TEST_TENSORS(X(128, 10)), .tolerance = ROUNDING);
    CHECK_GPU("BiasAddGrad", TEST_TENSORS(X(0, 10)));
    CHECK_GPU("BiasAddGrad", TEST_TENSORS(X(2, 17, 19, 20)), first, ROUNDING);
}
END_TEST

START_TEST(softmax_and_its_losses)
{
    const int64_t sizes[][2] = { { 1, 1 }, { 37, 10 }, { 9, 130 }, { 2, 1500 }, { 0, 4 } };
    for (int i = 0; i < LENGTH(sizes); i++) {
        int64_t rows = sizes[i][0], classes = sizes[i][1];
        rf_tensor logits = test_between(test_dtypes[_i], RF_SHAPE(rows, classes), 995, 1000);
        rf_tensor labels =
            test_between(i % 2 ? RF_INT32 : RF_INT64, RF_SHAPE(rows), 0, (double)classes);
        if (rows > 2)
            test_with(test_with(logits, 3, NAN), (size_t)classes + 1, -INFINITY);
        CHECK_GPU("Softmax", &logits, 1, .tolerance = ROUNDING);
        CHECK_GPU("LogSoftmax", &logits, 1, .tolerance = ROUNDING);
        CHECK_GPU("SoftmaxCrossEntropyWithLogits",
                  TEST_TENSORS(logits, test_between(logits.dtype, logits.shape, 0, 1)),
                  .tolerance = ROUNDING);
        CHECK_GPU("SparseSoftmaxCrossEntropyWithLogits", TEST_TENSORS(logits, labels),
                  .tolerance = ROUNDING);
        CHECK_GPU("InTopKV2", TEST_TENSORS(logits, labels,
                                           test_scalar(labels.dtype, ceil((double)classes / 2))));
    }
    rf_tensor wrong = test_with(test_with(test_zeros(RF_INT64, RF_SHAPE(90)), 20, 10), 80, -1);
    CHECK_GPU("SparseSoftmaxCrossEntropyWithLogits", TEST_TENSORS(X(90, 10), wrong), .fails = true);
    CHECK_GPU("InTopKV2", TEST_TENSORS(X(90, 10), wrong, test_scalar(RF_INT64, 1)), .fails = true);
    CHECK_GPU("SoftmaxCrossEntropyWithLogits", TEST_TENSORS(X(3, 4), X(1, 4)), .on_host = true);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, reductions_of_every_layout, 0, LENGTH(reductions));
    tcase_add_loop_test(cases, nans_and_ties, 0, TEST_DTYPES);
    tcase_add_loop_test(cases, products, 0, 2);
    tcase_add_loop_test(cases, biases, 0, 2);
    tcase_add_loop_test(cases, softmax_and_its_losses, 0, 2);
}
