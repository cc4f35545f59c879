/* rf_apply_op_with(). */
#include "support/numbers.h"

#define APPLY(op, input, ...) rf_apply_op_with(NULL, op, &(input), 1, RF_ATTRIBUTES(__VA_ARGS__))

START_TEST(each_kind_of_attribute_reaches_its_op)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, -4, 2.5), column = rf_reshape(NULL, x, RF_SHAPE(1, 2, 1));
    ASSERT_ELEMENTS(APPLY("LeakyRelu", x, rf_attribute_float("alpha", 0.5F)), -2, 2.5);
    ASSERT_ELEMENTS(APPLY("Cast", x, rf_attribute_dtype("DstT", RF_INT32)), -4, 2);
    ASSERT_ELEMENTS(APPLY("BiasAddGrad", column, rf_attribute_string("data_format", "NCHW")), -4,
                    2.5);
    ASSERT_SHAPE(APPLY("Pack", x, rf_attribute_int("axis", 1)), "[2,1]");
    ASSERT_SHAPE(APPLY("Squeeze", column, rf_attribute_ints("squeeze_dims", (int64_t[]){ 2 }, 1)),
                 "[1,2]");
    ASSERT_SHAPE(rf_apply_op_with(NULL, "Placeholder", NULL, 0,
                                  RF_ATTRIBUTES(rf_attribute_dtype("dtype", RF_BOOL),
                                                rf_attribute_shape("shape", RF_SHAPE(7)))),
                 "[7]");
    ASSERT_ELEMENTS(rf_apply_op_with(NULL, "Const", NULL, 0,
                                     RF_ATTRIBUTES(rf_attribute_dtype("dtype", RF_FLOAT32),
                                                   rf_attribute_tensor("value", test_folded(x)))),
                    -4, 2.5);
}
END_TEST

START_TEST(a_wrong_attribute_is_refused)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, 1);
    rf_attribute alpha = rf_attribute_float("alpha", 1);
    ASSERT_REFUSED(APPLY("LeakyRelu", x, rf_attribute_float("alpah", 1)), RF_ERR_ARGUMENT,
                   "did you mean \"alpha\"?");
    ASSERT_REFUSED(APPLY("LeakyRelu", x, rf_attribute_int("alpha", 1)), RF_ERR_ARGUMENT,
                   "is an int, expected a float");
    ASSERT_REFUSED(APPLY("LeakyRelu", x, alpha, alpha), RF_ERR_ARGUMENT, "given twice");
    ASSERT_REFUSED(APPLY("Neg", x, rf_attribute_int("_rf_once", 1)), RF_ERR_ARGUMENT,
                   "no attribute");
    ASSERT_REFUSED(APPLY("Squeeze", x, rf_attribute_ints("squeeze_dims", NULL, 1)), RF_ERR_ARGUMENT,
                   "is NULL");
    ASSERT_REFUSED(rf_apply_op(NULL, "RfPartsSum", &x, 1), RF_ERR_UNSUPPORTED, "only the compiler");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_test(cases, each_kind_of_attribute_reaches_its_op);
    tcase_add_test(cases, a_wrong_attribute_is_refused);
}
