#include "support/gpu_check.h"

/* The batch is large enough for the CPU to share it among threads. */
START_TEST(pair_dots_are_close)
{
    rf_dtype dtype = _i ? RF_FLOAT64 : RF_FLOAT32;
    const rf_tensor in[] = {
        test_between(dtype, RF_SHAPE(37, 11 * 10 / 2), 1, 2),
        test_between(dtype, RF_SHAPE(37, 1, 13), 1, 2),
        test_between(dtype, RF_SHAPE(37, 0, 13), 1, 2),
        test_between(dtype, RF_SHAPE(37, 10, 13), 1, 2),
    };
    CHECK_GPU("RfPairDots", in + 1, RF_LENGTH(in) - 1, .tolerance = 16);
    CHECK_GPU("RfPairDotsGrad", in, RF_LENGTH(in), .tolerance = 16);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_gpu(cases);
    tcase_add_loop_test(cases, pair_dots_are_close, 0, 2);
}
