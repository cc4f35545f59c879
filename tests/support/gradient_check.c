#include "support/gradient_check.h"

#include <math.h>

#define MAX_ELEMENTS 512

/* Central differences err by STEP^2 f'''/6 from truncation, and by about 1e-16 f / STEP from
 * rounding: 1e-10 in all, for numbers near 1. The tolerance leaves room for steep functions. */
#define STEP 1e-5
#define FLOAT64_TOLERANCE 1e-7
/* A few hundred roundings of 6e-8 each. */
#define FLOAT32_TOLERANCE 2e-5

typedef struct {
    rf_shape shape;
    double doubles[MAX_ELEMENTS];
    float floats[MAX_ELEMENTS];
    double slopes[MAX_ELEMENTS]; /* by finite differences */
} sample;

typedef struct {
    const char *name;
    test_function *function;
    const void *context;
    size_t count;
    sample samples[TEST_MAX_INPUTS + 1]; /* the inputs, and then the weights of the result */
} problem;

typedef struct {
    rf_graph *g;
    rf_session *session;
    rf_value x[TEST_MAX_INPUTS + 1], y;
    rf_feed feeds[TEST_MAX_INPUTS + 1];
} model;

/* Draws floats, so that both dtypes start from the same numbers. */
static void draw(sample *out, test_input input, uint64_t *random)
{
    int64_t count = rf_shape_count(input.shape);
    ck_assert(count >= 0 && count <= MAX_ELEMENTS);
    double middle = (input.low + input.high) / 2;
    double radius = input.low == 0 && input.high == 0 ? 1 : input.high - middle;
    out->shape = input.shape;
    for (int64_t i = 0; i < count; i++) {
        out->floats[i] =
            (float)(input.values ? input.values[i] : middle + radius * test_random(random));
        out->doubles[i] = out->floats[i];
    }
}

static void add_input(model *m, const problem *p, size_t index, rf_dtype dtype,
                      test_knowledge known)
{
    const sample *s = &p->samples[index];
    m->x[index] = test_placeholder(m->g, dtype, s->shape, known);
    const void *data = dtype == RF_FLOAT32 ? (const void *)s->floats : s->doubles;
    m->feeds[index] = (rf_feed){ m->x[index], rf_tensor_view(dtype, s->shape, data) };
}

static void require(rf_status status, const problem *p)
{
    ck_assert_msg(status == RF_OK, "%s: %s", p->name, rf_error_message());
}

static model open_model(const problem *p, rf_dtype dtype, test_knowledge known)
{
    model m = { 0 };
    require(rf_graph_create(&m.g), p);
    for (size_t i = 0; i < p->count; i++)
        add_input(&m, p, i, dtype, known);
    m.y = p->function(m.g, m.x, p->context);
    require(rf_session_create(m.g, RF_OPTIONS(rf_session_options, .threads = 1), &m.session), p);
    return m;
}

static void close_model(model *m)
{
    rf_session_destroy(m->session);
    rf_graph_destroy(m->g);
}

static double weighted_result(const model *m, const problem *p)
{
    rf_tensor y;
    require(rf_session_run(m->session, m->feeds, p->count, &m->y, 1, &y), p);
    double sum = 0;
    for (int64_t i = 0; i < rf_shape_count(y.shape); i++)
        sum += rf_tensor_at(&y, i) * p->samples[p->count].doubles[i];
    return sum;
}

static void measure_slopes(problem *p, uint64_t *random)
{
    model m = open_model(p, RF_FLOAT64, TEST_KNOWN_SHAPES);
    rf_tensor y;
    require(rf_session_run(m.session, m.feeds, p->count, &m.y, 1, &y), p);
    draw(&p->samples[p->count], (test_input){ .shape = y.shape }, random);

    for (sample *s = p->samples; s < p->samples + p->count; s++) {
        for (int64_t i = 0; i < rf_shape_count(s->shape); i++) {
            double x = s->doubles[i];
            s->doubles[i] = x + STEP;
            double above = weighted_result(&m, p);
            s->doubles[i] = x - STEP;
            s->slopes[i] = (above - weighted_result(&m, p)) / (2 * STEP);
            s->doubles[i] = x;
        }
    }
    close_model(&m);
}

static void compare_gradients(const problem *p, rf_dtype dtype, test_knowledge known)
{
    model m = open_model(p, dtype, known);
    add_input(&m, p, p->count, dtype, known);
    rf_value dx[TEST_MAX_INPUTS];
    require(rf_gradients(m.g, rf_multiply(m.g, m.y, m.x[p->count]), m.x, p->count, dx), p);
    for (size_t k = 0; k < p->count; k++)
        if (!rf_value_is_valid(dx[k]))
            dx[k] = rf_zeros_like(m.g, m.x[k]);
    rf_tensor got[TEST_MAX_INPUTS];
    require(rf_session_run(m.session, m.feeds, p->count + 1, dx, p->count, got), p);

    double tolerance = dtype == RF_FLOAT64 ? FLOAT64_TOLERANCE : FLOAT32_TOLERANCE;
    for (size_t k = 0; k < p->count; k++) {
        const sample *s = &p->samples[k];
        ck_assert_msg(
            got[k].dtype == dtype && rf_shape_equal(got[k].shape, s->shape) &&
                (known != TEST_KNOWN_SHAPES || rf_shape_equal(rf_value_shape(dx[k]), s->shape)),
            "%s (%s): gradient %zu is not like its input", p->name, test_knowledge_name(known), k);
        for (int64_t i = 0; i < rf_shape_count(s->shape); i++) {
            double slope = rf_tensor_at(&got[k], i);
            ck_assert_msg(fabs(slope - s->slopes[i]) <= tolerance * (1 + fabs(s->slopes[i])),
                          "%s (%s, %s): input %zu, element %d: the gradient is %.10g, but finite "
                          "differences give %.10g",
                          p->name, rf_dtype_name(dtype), test_knowledge_name(known), k, (int)i,
                          slope, s->slopes[i]);
        }
    }
    close_model(&m);
}

void test_check_gradients(const char *name, test_function *function, const void *context,
                          const test_input *inputs, size_t count)
{
    ck_assert(count >= 1 && count <= TEST_MAX_INPUTS);
    problem p = { .name = name, .function = function, .context = context, .count = count };
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++)
        draw(&p.samples[i], inputs[i], &random);
    measure_slopes(&p, &random);
    for (test_knowledge known = TEST_KNOWN_SHAPES; known <= TEST_UNKNOWN_RANKS; known++) {
        compare_gradients(&p, RF_FLOAT64, known);
        compare_gradients(&p, RF_FLOAT32, known);
    }
}
