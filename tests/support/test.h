/* What every Check program shares. Each defines test_cases(), and main() is in test.c. */
#ifndef RF_TESTS_TEST_H
#define RF_TESTS_TEST_H

#include <check.h>
#include <string.h>

#include "rankflow.h"

void test_cases(TCase *cases);

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define ASSERT_OK(call) test_assert_status((call), RF_OK, "", #call, __FILE__, __LINE__)

/* The call fails with `status`, and its message contains `text`. */
#define ASSERT_FAILS(call, status, text) \
    test_assert_status((call), (status), (text), #call, __FILE__, __LINE__)

void test_assert_status(rf_status got, rf_status want, const char *text, const char *call,
                        const char *file, int line);

/* Uniform in [-1, 1), from a generator that shares nothing with the library's. */
double test_random(uint64_t *state);

/* Uniform in [0, bound). */
int test_random_below(uint64_t *state, int bound);

#endif
