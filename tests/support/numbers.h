/* Tensors of any dtype, read and written as one kind of number that holds them all exactly. */
#ifndef RF_TESTS_NUMBERS_H
#define RF_TESTS_NUMBERS_H

#include <complex.h>
#include <math.h>

#include "support/test.h"
#include "tensor/tensor.h"

typedef long double complex test_number;

#define TEST_DTYPES 10
extern const rf_dtype test_dtypes[TEST_DTYPES];

/* A fixture that gives each test a default graph, and frees the tensors that it made. */
void test_add_default_graph(TCase *cases);

/* Zeros; or floats within [-2, 2), and integers of their whole range. */
rf_tensor test_zeros(rf_dtype dtype, rf_shape shape);
rf_tensor test_draw(rf_dtype dtype, rf_shape shape, uint64_t *random);

/* A constant vector in the default graph. */
#define TEST_VECTOR(dtype, ...)                                \
    test_vector((dtype), (const test_number[]){ __VA_ARGS__ }, \
                RF_COUNT_OF(test_number, __VA_ARGS__))
rf_value test_vector(rf_dtype dtype, const test_number *numbers, size_t count);

test_number test_get(const rf_tensor *tensor, size_t index);
void test_set(const rf_tensor *tensor, size_t index, test_number number);

/* What is left of an integer that wraps into `dtype`. */
test_number test_wrap(rf_dtype dtype, uint64_t bits);

/* The spacing of the dtype's numbers above 1; 0 for integers. */
long double test_epsilon(rf_dtype dtype);

/* The value of a small expression of constants in the default graph. */
rf_tensor test_folded(rf_value value);

/* A NaN matches a NaN, and an infinity itself. */
void test_assert_element(const char *name, const rf_tensor *got, size_t index, test_number want,
                         long double tolerance);

/* The expression folds to exactly these elements. */
#define ASSERT_ELEMENTS(value, ...)                                             \
    test_assert_elements(#value, (value), (const test_number[]){ __VA_ARGS__ }, \
                         RF_COUNT_OF(test_number, __VA_ARGS__))
void test_assert_elements(const char *name, rf_value value, const test_number *want, size_t count);

#define ASSERT_SHAPE(value, text) ck_assert_str_eq(test_shape_text(value), (text))
const char *test_shape_text(rf_value value);

/* The builder fails the default graph, which can then be used again. */
#define ASSERT_REFUSED(builder, status, text)              \
    do {                                                   \
        ck_assert(!rf_value_is_valid(builder));            \
        ASSERT_FAILS(rf_graph_status(NULL), status, text); \
        rf_graph_clear_status(NULL);                       \
    } while (0)

#endif
