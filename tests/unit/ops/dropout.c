/* Stateless random numbers, dropout, and random flips and shifts. */
#include "ops/random/stateless.h"
#include "support/gradient_check.h"

static rf_value seed_in(rf_graph *g)
{
    static const int64_t seed[] = { 1, 2 };
    return rf_constant(g, rf_tensor_view(RF_INT64, RF_SHAPE(2), seed));
}

/* From TensorFlow 2.19: tf.raw_ops.StatelessRandomUniform, and stateless_dropout with Philox. */
START_TEST(draws_are_tensorflows)
{
    rf_value five = TEST_VECTOR(RF_INT32, 5), three = TEST_VECTOR(RF_INT64, 3);
    ASSERT_ELEMENTS(rf_stateless_uniform(NULL, RF_FLOAT32, five, TEST_VECTOR(RF_INT64, 7, -0x1p40)),
                    0x1.5ff4f8p-1, 0x1.38eddp-2, 0x1.7bae84p-1, 0x1.a38f08p-1, 0x1.e51d4p-2);
    ASSERT_ELEMENTS(rf_stateless_uniform(NULL, RF_FLOAT64, three, TEST_VECTOR(RF_INT32, 7, -3)),
                    0x1.e896ce8216bd8p-2, 0x1.f639102261568p-1, 0x1.6fc3ea751c30ap-1);
    rf_value x = TEST_VECTOR(RF_FLOAT32, 1, 2, 3, 4, 5, 6, 7, 8);
    ASSERT_ELEMENTS(rf_dropout(NULL, x, 0.5, seed_in(NULL)), 2, 0, 6, 0, 0, 12, 0, 0);
}
END_TEST

static rf_value drop_a_quarter(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_dropout(g, x[0], 0.25, seed_in(g));
}

START_TEST(dropout_drops_at_its_rate)
{
    rf_tensor x = test_zeros(RF_FLOAT32, RF_SHAPE(301, 100));
    size_t count = rf_tensor_count(&x), dropped = 0, kept = 0;
    for (size_t i = 0; i < count; i++)
        test_set(&x, i, 3);
    rf_tensor y = test_result(drop_a_quarter, NULL, &x, 1);
    for (size_t i = 0; i < count; i++) {
        dropped += test_get(&y, i) == 0;
        kept += test_get(&y, i) == 4;
    }
    ck_assert_uint_eq(dropped + kept, count);
    /* Four standard deviations. */
    ck_assert_double_eq_tol((double)dropped, 0.25 * (double)count, sqrt(3 * (double)count));
}
END_TEST

static rf_value flip(rf_graph *g, const rf_value *x, const void *context)
{
    int axes = *(const int *)context;
    return rf_random_flip(g, x[0], axes & 2, axes & 1, seed_in(g));
}

START_TEST(flips_are_whole_and_even)
{
    enum {
        IMAGES = 400,
        HEIGHT = 3,
        WIDTH = 4,
        CHANNELS = 2,
        SIZE = HEIGHT * WIDTH * CHANNELS
    };
    rf_tensor x =
        test_draw(RF_FLOAT32, RF_SHAPE(IMAGES, HEIGHT, WIDTH, CHANNELS), &(uint64_t){ 1 });
    rf_tensor y = test_result(flip, &_i, &x, 1);
    const float *before = x.data, *after = y.data;
    int seen[4] = { 0 }, total = 0;
    for (int image = 0; image < IMAGES; image++, before += SIZE, after += SIZE) {
        for (int axes = 0; axes < 4; axes++) {
            bool same = true;
            for (int i = 0; i < SIZE; i++) {
                int row = i / CHANNELS / WIDTH, column = i / CHANNELS % WIDTH;
                row = axes & 2 ? HEIGHT - 1 - row : row;
                column = axes & 1 ? WIDTH - 1 - column : column;
                same &= after[i] == before[(row * WIDTH + column) * CHANNELS + i % CHANNELS];
            }
            seen[axes] += same;
            total += same;
        }
    }
    ck_assert_int_eq(total, IMAGES);
    for (int axes = 0; axes < 4; axes++) { /* within four standard deviations */
        int expected = axes & ~_i ? 0 : IMAGES >> __builtin_popcount((unsigned)_i);
        ck_assert_int_le(abs(seen[axes] - expected), expected ? 40 : 0);
    }
}
END_TEST

static rf_value shift_by(rf_shape shape, double down, double right, rf_fill_mode mode, bool whole)
{
    rf_value x = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 1, 2, 4, 8), shape);
    return rf_random_translation(NULL, x, seed_in(NULL),
                                 RF_OPTIONS(rf_translation_options, .low = { down, right },
                                            .high = { down, right }, .fill_value = 9,
                                            .fill_mode = mode, .whole_pixels = whole));
}

START_TEST(shifts_by_hand)
{
    const rf_shape row = RF_SHAPE(1, 1, 4, 1), column = RF_SHAPE(1, 4, 1, 1);
    ASSERT_ELEMENTS(shift_by(row, 0, 2, RF_FILL_REFLECT, false), 2, 1, 1, 2);
    ASSERT_ELEMENTS(shift_by(column, -7, 0, RF_FILL_REFLECT, false), 1, 1, 2, 4);
    ASSERT_ELEMENTS(shift_by(row, 0, -1, RF_FILL_CONSTANT, false), 2, 4, 8, 9);
    ASSERT_ELEMENTS(shift_by(row, 0, -2, RF_FILL_NEAREST, false), 4, 8, 8, 8);
    ASSERT_ELEMENTS(shift_by(column, 5, 0, RF_FILL_WRAP, false), 8, 1, 2, 4);
    ASSERT_ELEMENTS(shift_by(row, 0, 0.75, RF_FILL_CONSTANT, false), 7, 1.25, 2.5, 5);
    ASSERT_ELEMENTS(shift_by(row, 0, 0.75, RF_FILL_CONSTANT, true), 9, 1, 2, 4);
    ASSERT_ELEMENTS(shift_by(RF_SHAPE(1, 2, 2, 1), 0.5, -0.5, RF_FILL_NEAREST, false), 1.5, 2, 3.75,
                    5);
    ASSERT_ELEMENTS(shift_by(RF_SHAPE(1, 1, 2, 2), 0, 1, RF_FILL_CONSTANT, false), 9, 9, 1, 2);
}
END_TEST

static rf_value translate(rf_graph *g, const rf_value *x, const void *context)
{
    return rf_random_translation(g, x[0], seed_in(g),
                                 RF_OPTIONS(rf_translation_options, .low = { -1, -2 },
                                            .high = { 2, 0.5 }, .fill_value = 1,
                                            .fill_mode = *(const rf_fill_mode *)context));
}

/* Linear interpolation moves a ramp exactly, so one pixel of each channel tells the shift. */
START_TEST(each_image_has_its_own_shift_in_the_range)
{
    rf_tensor x = test_zeros(RF_FLOAT64, RF_SHAPE(1000, 5, 5, 2));
    for (int i = 0; i < (int)rf_tensor_count(&x); i++) {
        int coordinate = i % 2 ? i / 2 % 5 : i / 10 % 5;
        test_set(&x, (size_t)i, coordinate);
    }
    rf_tensor y = test_result(translate, &(rf_fill_mode){ RF_FILL_REFLECT }, &x, 1);
    for (int axis = 0; axis < 2; axis++) {
        double least = INFINITY, most = -INFINITY;
        for (int image = 0; image < 1000; image++) {
            double shift = 2 - rf_tensor_at(&y, image * 50 + 24 + axis);
            least = fmin(least, shift);
            most = fmax(most, shift);
        }
        /* The draws leave a gap of 0.03 at an end once in 20,000 seeds. */
        ck_assert_double_eq_tol(least, (axis ? -2 : -1) + 0.015, 0.015);
        ck_assert_double_eq_tol(most, (axis ? 0.5 : 2) - 0.015, 0.015);
    }
}
END_TEST

START_TEST(gradients_match_differences)
{
    const test_input x = { .shape = RF_SHAPE(3, 3, 4, 2) };
    test_check_gradients("dropout", drop_a_quarter, NULL, TEST_INPUTS(x));
    test_check_gradients("random_flip", flip, &(int){ 3 }, TEST_INPUTS(x));
    for (rf_fill_mode mode = RF_FILL_REFLECT; mode <= RF_FILL_WRAP; mode++)
        test_check_gradients("random_translation", translate, &mode, TEST_INPUTS(x));
}
END_TEST

START_TEST(an_empty_batch_passes_and_misfits_do_not)
{
    rf_tensor none = test_zeros(RF_FLOAT32, RF_SHAPE(0, 2, 2, 1));
    test_result(drop_a_quarter, NULL, &none, 1);
    test_result(flip, &(int){ 3 }, &none, 1);
    test_refuses(RF_ERR_SHAPE, "has shape [", flip, &(int){ 1 },
                 TEST_TENSORS(test_zeros(RF_FLOAT32, RF_SHAPE(2, 28, 28))));

    rf_value x = rf_constant(NULL, none), seed = seed_in(NULL);
    ASSERT_REFUSED(rf_dropout(NULL, x, 1, seed), RF_ERR_ARGUMENT, "the rate is 1");
    ASSERT_REFUSED(rf_dropout(NULL, x, 0.5, TEST_VECTOR(RF_INT64, 1)), RF_ERR_SHAPE,
                   "seed has shape [1]");
    ASSERT_REFUSED(
        rf_random_translation(NULL, x, seed, RF_OPTIONS(rf_translation_options, .low = { 0, 1 })),
        RF_ERR_ARGUMENT, "the range [1, 0] is empty");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_test(cases, draws_are_tensorflows);
    tcase_add_test(cases, dropout_drops_at_its_rate);
    tcase_add_loop_test(cases, flips_are_whole_and_even, 0, 4);
    tcase_add_test(cases, shifts_by_hand);
    tcase_add_test(cases, each_image_has_its_own_shift_in_the_range);
    tcase_add_test(cases, gradients_match_differences);
    tcase_add_test(cases, an_empty_batch_passes_and_misfits_do_not);
}
