/* Upsampling, by hand and against finite differences. */
#include "support/gradient_check.h"

static rf_value build(rf_graph *g, const rf_value *x, const void *linear)
{
    return rf_upsample(g, x[0], RF_INTS(3, 2), *(const bool *)linear);
}

START_TEST(by_hand)
{
    rf_value x = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 0, 8, 16, 48), RF_SHAPE(1, 2, 2, 1));
    ASSERT_SHAPE(rf_upsample(NULL, x, RF_INTS(3, 2), false), "[1,6,4,1]");
    ASSERT_ELEMENTS(rf_upsample(NULL, x, RF_INTS(2), false), 0, 8, 0, 8, 16, 48, 16, 48);
    ASSERT_ELEMENTS(rf_upsample(NULL, x, RF_INTS(1, 2), false), 0, 0, 8, 8, 16, 16, 48, 48);
    ASSERT_ELEMENTS(rf_upsample(NULL, x, RF_INTS(2, 2), true), 0, 2, 6, 8, 4, 7.5, 14.5, 18, 12,
                    18.5, 31.5, 38, 16, 24, 40, 48);
    ASSERT_REFUSED(rf_upsample(NULL, x, RF_INTS(0), false), RF_ERR_ARGUMENT, "the factor is 0");
}
END_TEST

START_TEST(gradients_match_differences)
{
    test_check_gradients("upsample", build, &(bool){ _i },
                         TEST_INPUTS({ .shape = RF_SHAPE(2, 3, 4, 2) }));
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_test(cases, by_hand);
    tcase_add_loop_test(cases, gradients_match_differences, 0, 2);
}
