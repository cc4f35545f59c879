/* Checks rf_gradients() against finite differences, through sessions. */
#ifndef RF_TESTS_GRADIENT_CHECK_H
#define RF_TESTS_GRADIENT_CHECK_H

#include "support/op_check.h"

typedef struct test_input {
    rf_shape shape;
    double low, high;     /* elements are uniform in this range, or in [-1, 1) if both are 0 */
    const double *values; /* or are these; keep them 1e-3 away from kinks */
} test_input;

/* Expands to two arguments: the inputs and their number. */
#define TEST_INPUTS(...) (const test_input[]){ __VA_ARGS__ }, RF_COUNT_OF(test_input, __VA_ARGS__)

/* Differentiates a randomly weighted sum of the function's float result with respect to every
 * input, and fails the test, saying `name`, unless the gradients have the inputs' shapes and match
 * central differences. RF_NONE counts as zeros. It does so in float64 and float32, with the inputs'
 * shapes known, with their dimensions unknown, and with their ranks unknown.
 *
 *     test_check_gradients("exp", build_exp, NULL, TEST_INPUTS({ .shape = RF_SHAPE(2, 3) })); */
void test_check_gradients(const char *name, test_function *function, const void *context,
                          const test_input *inputs, size_t count);

#endif
