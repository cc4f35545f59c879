/* LSTMs and GRUs, against plain loops in double and finite differences. */
#include "support/gradient_check.h"

typedef struct {
    int64_t batch, length, width, units;
    bool is_gru, reverse, is_masked, only_last;
} layer;

/* Padding at the start, in the middle and at the end. Example 1 is all padding, and so is place 2.
 */
static bool is_real(const layer *c, int64_t example, int64_t place)
{
    return !c->is_masked || (example != 1 && place != 2 && (example + place) % 4 != 0);
}

static int64_t gates_of(const layer *c)
{
    return (c->is_gru ? 3 : 4) * c->units;
}

static void shapes_of(const layer *c, rf_shape shapes[4])
{
    shapes[0] = RF_SHAPE(c->batch, c->length, c->width);
    shapes[1] = RF_SHAPE(c->width, gates_of(c));
    shapes[2] = RF_SHAPE(c->units, gates_of(c));
    shapes[3] = c->is_gru ? RF_SHAPE(2, gates_of(c)) : RF_SHAPE(gates_of(c));
}

static rf_value build(rf_graph *g, const rf_value *x, const void *context)
{
    const layer *c = context;
    rf_tensor mask = test_zeros(RF_BOOL, RF_SHAPE(c->batch, c->length));
    for (int64_t i = 0; i < c->batch * c->length; i++)
        ((bool *)mask.data)[i] = is_real(c, i / c->length, i % c->length);
    return (c->is_gru ? rf_gru : rf_lstm)(
        g, x[0], x[1], x[2], x[3],
        RF_OPTIONS(rf_recurrent_options, .mask = c->is_masked ? rf_constant(g, mask) : RF_NONE,
                   .reverse = c->reverse, .return_sequences = !c->only_last));
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

#define MOST_UNITS 300

static void step(const layer *c, const rf_tensor in[4], int64_t place, double *h, double *memory)
{
    double p[4 * MOST_UNITS] = { 0 }, q[4 * MOST_UNITS] = { 0 };
    int64_t u = c->units, gates = gates_of(c);
    for (int64_t j = 0; j < gates; j++) {
        p[j] = rf_tensor_at(&in[3], j);
        q[j] = c->is_gru ? rf_tensor_at(&in[3], gates + j) : 0;
        for (int64_t i = 0; i < c->width; i++)
            p[j] +=
                rf_tensor_at(&in[0], place * c->width + i) * rf_tensor_at(&in[1], i * gates + j);
        for (int64_t i = 0; i < u; i++)
            q[j] += h[i] * rf_tensor_at(&in[2], i * gates + j);
    }
    for (int64_t j = 0; j < u; j++) {
        double first = sigmoid(p[j] + q[j]), second = sigmoid(p[u + j] + q[u + j]);
        if (c->is_gru) {
            h[j] = first * h[j] + (1 - first) * tanh(p[2 * u + j] + second * q[2 * u + j]);
        } else {
            memory[j] = second * memory[j] + first * tanh(p[2 * u + j] + q[2 * u + j]);
            h[j] = sigmoid(p[3 * u + j] + q[3 * u + j]) * tanh(memory[j]);
        }
    }
}

/* Units on both sides of a vector and of a packed block, and more examples than a group has. */
static const layer layers[] = {
    { 3, 5, 2, 3, .is_masked = true },
    { 3, 5, 2, 3, .is_gru = true, .is_masked = true, .reverse = true },
    { 2, 4, 3, 2, .reverse = true, .only_last = true },
    { 3, 4, 1, 2, .is_gru = true, .is_masked = true, .only_last = true },
    { 70, 4, 3, 19, .is_masked = true, .reverse = true },
    { 7, 6, 5, 37, .is_gru = true },
    { 2, 3, 2, 270, .is_gru = false },
    { 0, 3, 2, 4, .is_gru = true },
    { 2, 0, 2, 4, .only_last = true },
};
#define SMALL_LAYERS 4

static void draw(const layer *c, rf_dtype dtype, rf_tensor in[4])
{
    rf_shape shapes[4];
    shapes_of(c, shapes);
    uint64_t random = 1;
    for (int i = 0; i < 4; i++) {
        in[i] = test_zeros(dtype, shapes[i]);
        for (size_t k = 0; k < rf_tensor_count(&in[i]); k++)
            test_set(&in[i], k,
                     (float)(test_random(&random) / (i == 2 ? sqrt((double)c->units) : 1)));
    }
}

START_TEST(states_match_a_plain_loop)
{
    const layer *c = &layers[_i / 2];
    rf_tensor in[4];
    draw(c, _i % 2 ? RF_FLOAT64 : RF_FLOAT32, in);
    rf_tensor got = test_result(build, c, in, 4);
    ck_assert(rf_shape_equal(got.shape, c->only_last ? RF_SHAPE(c->batch, c->units)
                                                     : RF_SHAPE(c->batch, c->length, c->units)));
    long double tolerance = 16 * test_epsilon(got.dtype);
    for (int64_t example = 0; example < c->batch; example++) {
        double h[MOST_UNITS] = { 0 }, memory[MOST_UNITS] = { 0 };
        for (int64_t t = 0; t < c->length; t++) {
            int64_t own = c->reverse ? c->length - 1 - t : t, place = example * c->length + own;
            if (is_real(c, example, own))
                step(c, in, place, h, memory);
            for (int64_t j = 0; !c->only_last && j < c->units; j++)
                test_assert_element("state", &got, (size_t)(place * c->units + j), h[j], tolerance);
        }
        for (int64_t j = 0; c->only_last && j < c->units; j++)
            test_assert_element("last", &got, (size_t)(example * c->units + j), h[j], tolerance);
    }
}
END_TEST

START_TEST(gradients_match_differences)
{
    rf_shape s[4];
    shapes_of(&layers[_i], s);
    test_check_gradients(
        "recurrence", build, &layers[_i],
        TEST_INPUTS({ .shape = s[0] }, { .shape = s[1] }, { .shape = s[2] }, { .shape = s[3] }));
}
END_TEST

static rf_value input_gradient(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value dx;
    (void)rf_gradients(g, build(g, x, context), x, 1, &dx);
    return dx;
}

/* Only float32 has packed products, and differences are too slow at these sizes. */
START_TEST(large_gradients_match_those_in_double)
{
    rf_tensor singles[4], doubles[4];
    draw(&layers[_i], RF_FLOAT32, singles);
    draw(&layers[_i], RF_FLOAT64, doubles);
    rf_tensor got = test_result(input_gradient, &layers[_i], singles, 4);
    rf_tensor want = test_result(input_gradient, &layers[_i], doubles, 4);
    for (size_t i = 0; i < rf_tensor_count(&want); i++)
        test_assert_element("dx", &got, i, test_get(&want, i), 2e-5);
}
END_TEST

START_TEST(no_bias_is_zeros_and_misfits_are_refused)
{
    rf_value x = rf_ones(NULL, RF_FLOAT32, RF_SHAPE(1, 1, 1));
    rf_value three = rf_ones(NULL, RF_FLOAT32, RF_SHAPE(1, 3));
    rf_value four = rf_ones(NULL, RF_FLOAT32, RF_SHAPE(1, 4));
    rf_tensor got = test_folded(rf_gru(NULL, x, three, three, RF_NONE, NULL));
    test_assert_element("gru", &got, 0, (1 - sigmoid(1)) * tanh(1), 1e-7);
    got = test_folded(rf_lstm(NULL, x, four, four, RF_NONE, NULL));
    test_assert_element("lstm", &got, 0, sigmoid(1) * tanh(sigmoid(1) * tanh(1)), 2e-7);

    ASSERT_REFUSED(rf_lstm(NULL, x, three, three, RF_NONE, NULL), RF_ERR_SHAPE,
                   "expected [units, 4 * units]");
    ASSERT_REFUSED(rf_lstm(NULL, four, four, four, RF_NONE, NULL), RF_ERR_SHAPE,
                   "expected [batch, length, width]");
    ASSERT_REFUSED(rf_gru(NULL, x, three, three, three, NULL), RF_ERR_SHAPE, "bias");
    rf_value mask = rf_ones(NULL, RF_BOOL, RF_SHAPE(1, 2));
    ASSERT_REFUSED(
        rf_gru(NULL, x, three, three, RF_NONE, RF_OPTIONS(rf_recurrent_options, .mask = mask)),
        RF_ERR_SHAPE, "mask");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, states_match_a_plain_loop, 0, 2 * LENGTH(layers));
    tcase_add_loop_test(cases, gradients_match_differences, 0, SMALL_LAYERS);
    tcase_add_loop_test(cases, large_gradients_match_those_in_double, SMALL_LAYERS, LENGTH(layers));
    tcase_add_test(cases, no_bias_is_zeros_and_misfits_are_refused);
}
