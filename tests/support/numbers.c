#include "support/numbers.h"

#include <float.h>

const rf_dtype test_dtypes[TEST_DTYPES] = {
    RF_FLOAT32, RF_FLOAT64, RF_COMPLEX64, RF_COMPLEX128, RF_INT8,
    RF_INT16,   RF_INT32,   RF_INT64,     RF_UINT8,      RF_BOOL,
};

static rf_pool tensors;

static void open_graph(void)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_graph_set_default(g);
}

static void close_graph(void)
{
    rf_graph_destroy(rf_graph_set_default(NULL));
    rf_pool_release(&tensors);
}

void test_add_default_graph(TCase *cases)
{
    tcase_add_checked_fixture(cases, open_graph, close_graph);
}

rf_tensor test_zeros(rf_dtype dtype, rf_shape shape)
{
    void *data = rf_pool_alloc(&tensors, (size_t)rf_shape_count(shape), rf_dtype_size(dtype));
    ck_assert_ptr_nonnull(data);
    return (rf_tensor){ dtype, shape, data };
}

rf_tensor test_draw(rf_dtype dtype, rf_shape shape, uint64_t *random)
{
    rf_tensor tensor = test_zeros(dtype, shape);
    for (size_t i = 0, count = rf_tensor_count(&tensor); i < count; i++) {
        double a = test_random(random), b = test_random(random);
        uint64_t bits = (uint64_t)((a + 1) * 0x1p31) << 32 | (uint64_t)((b + 1) * 0x1p31);
        test_set(&tensor, i,
                 rf_dtype_in(dtype, RF_INEXACT) ? 2 * (a + b * I) : test_wrap(dtype, bits));
    }
    return tensor;
}

rf_value test_vector(rf_dtype dtype, const test_number *numbers, size_t count)
{
    rf_tensor tensor = test_zeros(dtype, RF_SHAPE((int64_t)count));
    for (size_t i = 0; i < count; i++)
        test_set(&tensor, i, numbers[i]);
    return rf_constant(NULL, tensor);
}

#define EACH_DTYPE(CASE)                \
    CASE(RF_FLOAT32, float)             \
    CASE(RF_FLOAT64, double)            \
    CASE(RF_COMPLEX64, float complex)   \
    CASE(RF_COMPLEX128, double complex) \
    CASE(RF_INT8, int8_t)               \
    CASE(RF_INT16, int16_t)             \
    CASE(RF_INT32, int32_t)             \
    CASE(RF_INT64, int64_t)             \
    CASE(RF_UINT8, uint8_t)             \
    CASE(RF_BOOL, uint8_t)

test_number test_get(const rf_tensor *tensor, size_t index)
{
#define GET(which, type)          \
    if (tensor->dtype == (which)) \
        return (test_number)((const type *)tensor->data)[index];
    EACH_DTYPE(GET)
    return NAN;
}

void test_set(const rf_tensor *tensor, size_t index, test_number number)
{
#define SET(which, type)          \
    if (tensor->dtype == (which)) \
        ((type *)tensor->data)[index] = (type)number;
    EACH_DTYPE(SET)
}

test_number test_wrap(rf_dtype dtype, uint64_t bits)
{
    int width = dtype == RF_BOOL ? 1 : 8 * (int)rf_dtype_size(dtype);
    long double modulus = ldexpl(1, width), rest = (long double)(bits & UINT64_MAX >> (64 - width));
    bool negative = dtype != RF_UINT8 && dtype != RF_BOOL && rest >= modulus / 2;
    return negative ? rest - modulus : rest;
}

long double test_epsilon(rf_dtype dtype)
{
    if (!rf_dtype_in(dtype, RF_INEXACT))
        return 0;
    return dtype == RF_FLOAT32 || dtype == RF_COMPLEX64 ? FLT_EPSILON : DBL_EPSILON;
}

rf_tensor test_folded(rf_value value)
{
    rf_tensor tensor;
    ASSERT_OK(rf_graph_status(NULL));
    ASSERT_OK(rf_value_constant(value, &tensor));
    return tensor;
}

void test_assert_element(const char *name, const rf_tensor *got, size_t index, test_number want,
                         long double tolerance)
{
    test_number number = test_get(got, index);
    bool both_nan = isnan(creall(number)) && isnan(creall(want));
    if (!both_nan && number != want && !(cabsl(number - want) <= tolerance))
        ck_abort_msg("%s, %s %s: element %zu is %.20Lg%+.20Lgi, expected %.20Lg%+.20Lgi", name,
                     rf_dtype_name(got->dtype), rf_shape_text(got->shape).text, index,
                     creall(number), cimagl(number), creall(want), cimagl(want));
}

void test_assert_elements(const char *name, rf_value value, const test_number *want, size_t count)
{
    rf_tensor got = test_folded(value);
    ck_assert_msg(rf_tensor_count(&got) == count, "%s has shape %s", name, test_shape_text(value));
    for (size_t i = 0; i < count; i++)
        test_assert_element(name, &got, i, want[i], 0);
}

const char *test_shape_text(rf_value value)
{
    ASSERT_OK(rf_graph_status(NULL));
    return rf_pool_format(&tensors, "%s", rf_shape_text(rf_value_shape(value)).text);
}
