/* Element-wise GPU kernels, against the CPU's. */
#include "support/gpu_check.h"

#define ULPS 8 /* that two libraries' exponentials and the like may be apart */

static bool takes(const char *op, rf_dtype dtype)
{
    return rf_dtype_in(dtype, rf_op_def_find(op)->inputs[0].allowed & ~RF_COMPLEXES);
}

static size_t count_inputs(const char *op)
{
    return rf_op_def_find(op)->inputs[1].name ? 2 : 1;
}

START_TEST(exact_functions_have_the_cpus_bits)
{
    static const char *const ops[] = {
        "Neg",         "Abs",
        "Sign",        "Square",
        "Round",       "Rint",
        "Floor",       "Ceil",
        "Reciprocal",  "ReciprocalGrad",
        "Sqrt",        "SqrtGrad",
        "Rsqrt",       "RsqrtGrad",
        "IsFinite",    "IsNan",
        "IsInf",       "LogicalNot",
        "Relu",        "ReluGrad",
        "Relu6",       "Relu6Grad",
        "LeakyRelu",   "LeakyReluGrad",
        "EluGrad",     "SeluGrad",
        "Softsign",    "SoftsignGrad",
        "SigmoidGrad", "TanhGrad",
        "Add",         "AddV2",
        "Sub",         "Mul",
        "RealDiv",     "SquaredDifference",
        "Maximum",     "Minimum",
        "DivNoNan",    "MulNoNan",
        "Xdivy",       "BitwiseXor",
        "LogicalAnd",  "LogicalOr",
        "Less",        "LessEqual",
        "Greater",     "GreaterEqual",
        "Equal",       "NotEqual",
        "RfRound",     "RfNarrow",
        "RfWiden",
    };
    rf_dtype dtype = test_dtypes[_i];
    const rf_tensor in[] = { test_awkward(dtype, RF_SHAPE(3, 341)),
                             test_awkward(dtype, RF_SHAPE(3, 341)) };
    for (int i = 0; i < LENGTH(ops); i++)
        if (takes(ops[i], dtype))
            CHECK_GPU(ops[i], in, count_inputs(ops[i]));
}
END_TEST

START_TEST(transcendental_functions_are_close)
{
    static const char *const ops[] = {
        "Exp",  "Expm1", "Log",      "Log1p",        "Sin",     "Cos",   "Tan",   "Erf",   "Erfc",
        "Elu",  "Selu",  "Softplus", "SoftplusGrad", "Sigmoid", "Tanh",  "Pow",   "Xlogy", "Asin",
        "Acos", "Atan",  "Sinh",     "Cosh",         "Asinh",   "Acosh", "Atanh", "Atan2",
    };
    rf_dtype dtype = test_dtypes[_i];
    rf_tensor in[] = { test_plain(dtype, RF_SHAPE(515)), test_plain(dtype, RF_SHAPE(515)) };
    const double edges[] = { 0, INFINITY, -INFINITY, NAN };
    for (size_t i = 0; i < RF_LENGTH(edges); i++)
        test_set(&in[0], i, edges[i]);
    for (int i = 0; i < LENGTH(ops); i++)
        CHECK_GPU(ops[i], in, count_inputs(ops[i]), .tolerance = ULPS);
}
END_TEST

START_TEST(divisions_round_alike)
{
    static const char *const ops[] = { "Div", "FloorDiv", "FloorMod", "TruncateDiv", "Mod" };
    rf_dtype dtype = test_dtypes[_i];
    rf_tensor x = test_awkward(dtype, RF_SHAPE(2, 300)), y = test_awkward(dtype, RF_SHAPE(300));
    for (size_t i = 0; rf_dtype_in(dtype, RF_INTEGERS) && i < 300; i++)
        if (rf_tensor_int(&y, i) == 0)
            test_set(&y, i, 3);
    for (int i = 0; i < LENGTH(ops) && takes(ops[i], dtype); i++)
        CHECK_GPU(ops[i], TEST_TENSORS(x, y));
    for (int i = 0; i < LENGTH(ops) && rf_dtype_in(dtype, RF_INTEGERS); i++)
        CHECK_GPU(ops[i], TEST_TENSORS(x, test_with(y, 277, 0)), .fails = true);
}
END_TEST

START_TEST(casts_between_all_dtypes)
{
    rf_tensor x = test_awkward(test_dtypes[_i], RF_SHAPE(259));
    for (int i = 0; i < TEST_DTYPES; i++)
        CHECK_GPU("Cast", &x, 1, RF_ATTRS(RF_ATTR_TYPE("DstT", test_dtypes[i])),
                  .on_host = (RF_ONLY(x.dtype) | RF_ONLY(test_dtypes[i])) & RF_COMPLEXES);
}
END_TEST

START_TEST(inputs_broadcast)
{
    const rf_shape pairs[][2] = {
        { RF_SCALAR, RF_SCALAR },
        { RF_SHAPE(37, 9), RF_SCALAR },
        { RF_SHAPE(37, 1), RF_SHAPE(9) },
        { RF_SHAPE(0, 3), RF_SHAPE(3) },
        { RF_SHAPE(4, 5, 1, 3), RF_SHAPE(5, 7, 1) },
        { RF_SHAPE(2, 1, 2, 1, 2, 1, 2, 1), RF_SHAPE(3, 1, 3, 1, 3, 1, 3) },
    };
    for (int i = 0; i < LENGTH(pairs); i++) {
        rf_tensor x = test_plain(RF_FLOAT32, pairs[i][0]), y = test_plain(RF_FLOAT32, pairs[i][1]);
        CHECK_GPU("Sub", TEST_TENSORS(x, y));
        CHECK_GPU("Less", TEST_TENSORS(y, x));
        CHECK_GPU("SelectV2", TEST_TENSORS(test_plain(RF_BOOL, y.shape), x, y));
    }
    CHECK_GPU("RfScaleRows", TEST_TENSORS(test_awkward(RF_FLOAT32, RF_SHAPE(37, 9)),
                                          test_awkward(RF_FLOAT32, RF_SHAPE(37, 1))));
    rf_tensor x = test_plain(RF_INT16, RF_SHAPE(5, 5)), y = test_plain(RF_INT16, RF_SHAPE(5, 5));
    CHECK_GPU("Select", TEST_TENSORS(test_plain(RF_BOOL, RF_SHAPE(5)), x, y));
}
END_TEST

START_TEST(threads_take_several_elements_of_a_large_tensor)
{
    CHECK_GPU("BitwiseXor", TEST_TENSORS(test_plain(RF_UINT8, RF_SHAPE(1451, 1)),
                                         test_plain(RF_UINT8, RF_SHAPE(1451))));
}
END_TEST

START_TEST(rare_forms_stay_on_the_host)
{
    rf_tensor three = TEST_INTS(1, 2, 3);
    CHECK_GPU("Pow", TEST_TENSORS(three, three), .on_host = true);
    CHECK_GPU("Equal", TEST_TENSORS(three, TEST_INTS(1, 2)),
              RF_ATTRS(RF_ATTR_BOOL("incompatible_shape_error", false)), .on_host = true);
    CHECK_GPU("Cast", TEST_TENSORS(test_scalar(RF_FLOAT64, 1)),
              RF_ATTRS(RF_ATTR_TYPE("DstT", RF_FLOAT32), RF_ATTR_BOOL("Truncate", true)),
              .on_host = true);
}
END_TEST

START_TEST(checks_give_the_cpus_errors)
{
    const rf_attr *what =
        RF_ATTRS(RF_ATTR_STRING("what", "the loss"), RF_ATTR_STRING("message", "x"));
    const double values[] = { 1, NAN, -INFINITY };
    for (int i = 0; i < LENGTH(values); i++) {
        rf_tensor x = test_with(test_plain(test_dtypes[_i], RF_SHAPE(7, 99)), 600, values[i]);
        CHECK_GPU("RfAssertFinite", TEST_TENSORS(x, test_scalar(RF_FLOAT64, 3)), what,
                  .fails = i > 0);
        CHECK_GPU("CheckNumerics", &x, 1, what, .fails = i > 0);
    }
    CHECK_GPU("RfAssert", TEST_TENSORS(test_scalar(RF_BOOL, _i)), what, .fails = !_i);
}
END_TEST

START_TEST(random_numbers_are_the_cpus)
{
    const int32_t counts[] = { 0, 1, 6, 1024, 1031 };
    for (int i = 0; i < LENGTH(counts); i++) {
        const rf_attr dtype = RF_ATTR_TYPE("dtype", test_dtypes[_i]);
        rf_tensor seed = test_plain(i % 2 ? RF_INT32 : RF_INT64, RF_SHAPE(2));
        CHECK_GPU("StatelessRandomUniform", TEST_TENSORS(TEST_INTS(counts[i]), seed),
                  RF_ATTRS(dtype));
        rf_tensor key = test_plain(RF_INT64, RF_SHAPE(1));
        rf_tensor counter = test_with(test_plain(RF_INT64, RF_SHAPE(2)), 0, -5);
        rf_tensor philox = test_with(test_plain(RF_INT32, RF_SCALAR), 0, 1);
        CHECK_GPU("StatelessRandomUniformV2",
                  TEST_TENSORS(TEST_INTS(counts[i]), key, counter, philox), RF_ATTRS(dtype));
        rf_tensor state =
            test_with(test_plain(RF_INT64, RF_SHAPE(3)), 2, -5); /* the counter carries */
        CHECK_GPU("RandomUniform", TEST_TENSORS(TEST_INTS(counts[i]), state),
                  RF_ATTRS(dtype, RF_ATTR_INT(RF_FIRST_ELEMENT_ATTR, 3 * i)));
    }
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, exact_functions_have_the_cpus_bits, 0, TEST_DTYPES);
    tcase_add_loop_test(cases, transcendental_functions_are_close, 0, 2);
    tcase_add_loop_test(cases, divisions_round_alike, 0, TEST_DTYPES);
    tcase_add_loop_test(cases, casts_between_all_dtypes, 0, TEST_DTYPES);
    tcase_add_test(cases, inputs_broadcast);
    tcase_add_test(cases, threads_take_several_elements_of_a_large_tensor);
    tcase_add_test(cases, rare_forms_stay_on_the_host);
    tcase_add_loop_test(cases, checks_give_the_cpus_errors, 0, 2);
    tcase_add_loop_test(cases, random_numbers_are_the_cpus, 0, 2);
}
