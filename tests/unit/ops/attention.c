/* Attention, rotary embeddings, the norms along rows, and the builders of transformers. */
#include <string.h>

#include "rankflow.h"
#include "support/gradient_check.h"

enum {
    Q,
    K,
    V,
    DY
};

/* Keys are padding from `real_keys` on, at every `gap`-th place, and in all of example 1. */
typedef struct {
    int64_t queries, keys, depth, value_depth;
    int64_t position, real_keys, gap;
    double dropout;
    int wanted; /* 0 for the result, or 1 + the input whose gradient is wanted */
    bool causal;
} problem;

#define BATCH 3
#define HEADS 2

static bool is_real(const problem *p, int64_t example, int64_t key)
{
    return !p->real_keys || (example != 1 && key < p->real_keys && (!p->gap || key % p->gap));
}

static rf_value mask_of(rf_graph *g, const problem *p)
{
    bool mask[BATCH * 400];
    for (int64_t i = 0; i < BATCH * p->keys; i++)
        mask[i] = is_real(p, i / p->keys, i % p->keys);
    rf_tensor tensor = rf_tensor_view(RF_BOOL, RF_SHAPE(BATCH, p->keys), mask);
    return p->real_keys ? rf_constant(g, tensor) : RF_NONE;
}

static rf_value attend(rf_graph *g, const rf_value *x, const void *context)
{
    const problem *p = context;
    rf_value seed = rf_constant(g, rf_tensor_view(RF_INT32, RF_SHAPE(2), (int32_t[]){ 4, 5 }));
    rf_value results[4] = { rf_attention(
        g, x[Q], x[K], x[V],
        RF_OPTIONS(rf_attention_options, .mask = mask_of(g, p), .causal = p->causal,
                   .position = rf_scalar(g, RF_INT32, (double)p->position), .seed = seed,
                   .dropout = p->dropout)) };
    if (p->wanted)
        (void)rf_gradients(g, rf_multiply(g, results[0], x[DY]), x, 3, &results[1]);
    return results[p->wanted];
}

static rf_shape shape_of(const problem *p, int input)
{
    return RF_SHAPE(BATCH, input == Q || input == DY ? p->queries : p->keys, HEADS,
                    input <= K ? p->depth : p->value_depth);
}

static void draw_inputs(const problem *p, rf_dtype dtype, rf_tensor in[4])
{
    uint64_t random = 1;
    for (int i = Q; i <= DY; i++)
        in[i] = test_draw(dtype, shape_of(p, i), &random);
}

static size_t row_at(const rf_tensor *x, int64_t example, int64_t place, int64_t head)
{
    return (size_t)(((example * x->shape.dims[1] + place) * HEADS + head) * x->shape.dims[3]);
}

static double dot(const rf_tensor *a, size_t i, const rf_tensor *b, size_t j)
{
    double sum = 0;
    for (size_t d = 0; d < (size_t)a->shape.dims[3]; d++)
        sum += rf_tensor_at(a, (int64_t)(i + d)) * rf_tensor_at(b, (int64_t)(j + d));
    return sum;
}

static void add_row(const rf_tensor *sums, size_t i, double factor, const rf_tensor *x, size_t j)
{
    for (size_t d = 0; d < (size_t)x->shape.dims[3]; d++)
        ((double *)sums->data)[i + d] += factor * rf_tensor_at(x, (int64_t)(j + d));
}

/* Adds one query's share to want = { y, dq, dk, dv }. */
static void expect_query(const problem *p, const rf_tensor *in, int64_t example, int64_t query,
                         int64_t head, const rf_tensor *want)
{
    double weights[400], slopes[400], total = 0, mean = 0, scale = 1 / sqrt((double)p->depth);
    size_t q = row_at(&in[Q], example, query, head), y = row_at(&in[DY], example, query, head);
    for (int64_t j = 0; j < p->keys; j++) {
        bool sees = is_real(p, example, j) && (!p->causal || j <= query + p->position);
        weights[j] = sees * exp(scale * dot(&in[Q], q, &in[K], row_at(&in[K], example, j, head)));
        slopes[j] = dot(&in[DY], y, &in[V], row_at(&in[V], example, j, head));
        total += weights[j];
        mean += weights[j] * slopes[j];
    }
    for (int64_t j = 0; total > 0 && j < p->keys; j++) {
        size_t k = row_at(&in[K], example, j, head), v = row_at(&in[V], example, j, head);
        double weight = weights[j] / total, slope = scale * weight * (slopes[j] - mean / total);
        add_row(&want[0], y, weight, &in[V], v);
        add_row(&want[1], q, slope, &in[K], k);
        add_row(&want[2], k, slope, &in[Q], q);
        add_row(&want[3], v, weight, &in[DY], y);
    }
}

static const problem problems[] = {
    { 5, 7, 3, 2, .causal = false },
    { 130, 130, 16, 9, .causal = true },
    { 70, 300, 8, 17, .real_keys = 281, .gap = 7 },
    { 67, 90, 4, 4, .causal = true, .position = 11, .real_keys = 75, .gap = 64 },
    { 1, 33, 8, 8, .causal = true, .position = 20 },
    { 70, 9, 2, 2, .causal = true, .position = -66 },
    { 0, 3, 2, 2, .causal = true },
    { 3, 0, 2, 2, .causal = false },
};

START_TEST(attention_matches_plain_loops)
{
    problem p = problems[_i / 2];
    rf_dtype dtype = _i % 2 ? RF_FLOAT64 : RF_FLOAT32;
    rf_tensor in[4], want[4];
    draw_inputs(&p, dtype, in);
    for (int i = 0; i < 4; i++)
        want[i] = test_zeros(RF_FLOAT64, shape_of(&p, (i + DY) % 4));
    for (int64_t i = 0; i < BATCH * p.queries * HEADS; i++)
        expect_query(&p, in, i / HEADS / p.queries, i / HEADS % p.queries, i % HEADS, want);
    for (p.wanted = 0; p.wanted < 4; p.wanted++) {
        rf_tensor got = test_result(attend, &p, in, 4);
        ck_assert(rf_shape_equal(got.shape, want[p.wanted].shape));
        for (size_t i = 0; i < rf_tensor_count(&got); i++)
            test_assert_element("attention", &got, i, test_get(&want[p.wanted], i),
                                300 * test_epsilon(dtype));
    }
}
END_TEST

START_TEST(attention_matches_differences)
{
    const problem p = { 4,
                        5,
                        3,
                        2,
                        .causal = _i & 1,
                        .position = 1,
                        .real_keys = _i & 2 ? 4 : 0,
                        .dropout = _i & 4 ? 0.3 : 0 };
    test_check_gradients("attention", attend, &p,
                         TEST_INPUTS({ .shape = shape_of(&p, Q) }, { .shape = shape_of(&p, K) },
                                     { .shape = shape_of(&p, V) }));
}
END_TEST

/* The same keys and values, and then NaNs. */
static rf_tensor lengthened(const rf_tensor *x, int64_t length)
{
    rf_tensor longer = test_zeros(x->dtype, RF_SHAPE(BATCH, length, HEADS, x->shape.dims[3]));
    for (size_t i = 0; i < rf_tensor_count(&longer); i++)
        test_set(&longer, i, NAN);
    for (int64_t example = 0; example < BATCH; example++)
        memcpy((float *)longer.data + row_at(&longer, example, 0, 0),
               (float *)x->data + row_at(x, example, 0, 0), rf_tensor_bytes(x) / BATCH);
    return longer;
}

START_TEST(padding_and_the_end_of_a_cache_change_no_bit)
{
    problem p = {
        20, 50, 8, 8, .causal = _i, .position = 30, .real_keys = _i ? 0 : 50, .dropout = 0.2
    };
    rf_tensor in[4];
    draw_inputs(&p, RF_FLOAT32, in);
    rf_tensor want = test_result(attend, &p, in, 3);
    p.keys = 333;
    in[K] = lengthened(&in[K], p.keys);
    in[V] = lengthened(&in[V], p.keys);
    rf_tensor got = test_result(attend, &p, in, 3);
    ck_assert(test_same_bits(&got, &want));
}
END_TEST

/* With equal scores, and the unit vectors for values, the result is dropout(P). */
START_TEST(dropout_keeps_its_share_independently)
{
    const problem p = { 64, 64, 1, 64, .dropout = 0.25 };
    rf_tensor in[3];
    for (int i = Q; i <= V; i++)
        in[i] = test_zeros(RF_FLOAT64, shape_of(&p, i));
    for (int64_t i = 0; i < BATCH * p.keys * HEADS; i++)
        test_set(&in[V], (size_t)(i * 64 + i / HEADS % 64), 1);
    rf_tensor y = test_result(attend, &p, in, 3);
    const double *weights = y.data;
    const size_t count = rf_tensor_count(&y), apart[] = { 0, 1, 64, HEADS * 64, count / BATCH };
    for (size_t i = 0; i < count; i++)
        ck_assert(weights[i] == 0 || fabs(weights[i] * 64 * 0.75 - 1) < 1e-12);
    for (int k = 0; k < LENGTH(apart); k++) { /* the next key, head, query and example */
        double both = 0;
        for (size_t i = 0; i < count; i++)
            both += weights[i] > 0 && weights[(i + apart[k]) % count] > 0;
        ck_assert_double_eq_tol(both / (double)count, k ? 0.75 * 0.75 : 0.75, 0.015);
    }
}
END_TEST

static rf_value rotate(rf_graph *g, const rf_value *x, const void *context)
{
    const problem *p = context;
    return rf_rotary(g, rf_reshape(g, x[0], shape_of(p, K)), mask_of(g, p),
                     rf_scalar(g, RF_INT64, (double)p->position), 100);
}

START_TEST(rotary_turns_pairs_by_their_real_places)
{
    const problem p = { .keys = 6, .depth = 4, .position = 3, .real_keys = _i ? 6 : 0, .gap = 3 };
    rf_tensor x = test_draw(RF_FLOAT64, shape_of(&p, K), &(uint64_t){ 1 });
    rf_tensor y = test_result(rotate, &p, &x, 1);
    for (int64_t place = 0, before = 0; place < p.keys; before += is_real(&p, 2, place++))
        for (size_t j = 0; j < 2 && is_real(&p, 2, place); j++) {
            size_t at = row_at(&x, 2, place, 1) + j;
            test_number want = (test_get(&x, at) + I * test_get(&x, at + 2)) *
                               cexp(I * (double)(3 + before) / (j ? 10 : 1));
            test_assert_element("first", &y, at, creall(want), 1e-14);
            test_assert_element("second", &y, at + 2, cimagl(want), 1e-14);
        }
    test_check_gradients("rotary", rotate, &p, TEST_INPUTS({ .shape = x.shape }));
}
END_TEST

/* ---- Activations and norms ---- */

static rf_value activate(rf_graph *g, const rf_value *x, const void *context)
{
    return (*(rf_activation *const *)context)(g, x[0]);
}

START_TEST(activations_match_their_formulas)
{
    static rf_activation *const functions[] = { rf_gelu, rf_gelu_tanh, rf_silu };
    rf_tensor x = test_zeros(RF_FLOAT32, RF_SHAPE(4001));
    for (size_t i = 0; i < 4001; i++)
        test_set(&x, i, sinh(((double)i - 2000) / 300));
    rf_tensor y = test_result(activate, &functions[_i], &x, 1);
    for (size_t i = 0; i < 4001; i++) {
        double at = rf_tensor_at(&x, (int64_t)i);
        const double gates[] = { erfc(-at / sqrt(2)) / 2,
                                 (1 + tanh(sqrt(2 / M_PI) * (at + 0.044715 * pow(at, 3)))) / 2,
                                 1 / (1 + exp(-at)) };
        ck_assert_double_eq_tol(rf_tensor_at(&y, (int64_t)i), at * gates[_i],
                                4e-7 * fmin(fabs(at), fmax(at, 1)) + 1e-30);
    }
    test_check_gradients("activation", activate, &functions[_i],
                         TEST_INPUTS({ RF_SHAPE(40), -6, 6, NULL }));
}
END_TEST

/* The context picks the norm, and whether to give a function of its gradients. */
static rf_value normalize(rf_graph *g, const rf_value *x, const void *context)
{
    int kind = *(const int *)context;
    rf_value y = kind & 1 ? rf_rms_norm(g, x[0], x[1], 0.25)
                          : rf_layer_norm(g, x[0], x[1], rf_square(g, x[1]), 0.25);
    rf_value slopes[2];
    if (kind < 2 || rf_gradients(g, rf_square(g, y), x, 2, slopes) != RF_OK)
        return y;
    return rf_add(g, slopes[0], slopes[1]);
}

START_TEST(norms_match_differences)
{
    test_check_gradients("norm", normalize, &_i,
                         TEST_INPUTS({ .shape = RF_SHAPE(3, 3, 19) }, { .shape = RF_SHAPE(19) }));
}
END_TEST

START_TEST(a_large_mean_does_not_swamp_the_variance)
{
    rf_value x = TEST_VECTOR(RF_FLOAT32, 1e6 - 1, 1e6 + 1), ones = TEST_VECTOR(RF_FLOAT32, 1, 1);
    ASSERT_ELEMENTS(rf_layer_norm(NULL, rf_reshape(NULL, x, RF_SHAPE(1, 2)), ones, ones, 0), 0, 2);
    x = rf_reshape(NULL, TEST_VECTOR(RF_FLOAT32, 4, 0, 0, 0), RF_SHAPE(1, 4));
    ASSERT_ELEMENTS(rf_rms_norm(NULL, x, TEST_VECTOR(RF_FLOAT32, 3, 1, 1, 1), 0), 6, 0, 0, 0);
}
END_TEST

/* ---- Layers ---- */

START_TEST(a_block_makes_its_variables_and_takes_any_length)
{
    rf_value x = rf_placeholder(NULL, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN, RF_UNKNOWN, 4)), y = x;
    RF_WITH (rf_scope_variables(NULL, "block", RF_CREATE)) {
        y = rf_position_embedding(NULL, (rf_sequence){ x, RF_NONE },
                                  rf_ones(NULL, RF_FLOAT32, RF_SHAPE(5, 4)));
        y = rf_transformer_block(
            NULL, (rf_sequence){ y, RF_NONE }, RF_NO_SEQUENCE,
            RF_OPTIONS(rf_transformer_options, .num_heads = 2, .causal = true, .rotary = true));
    }
    ASSERT_SHAPE(y, "[?,?,4]");
    rf_value kernel, initialize = rf_global_variables_initializer(NULL);
    ASSERT_OK(rf_graph_find(NULL, "block/mlp/hidden/kernel:0", &kernel));
    ASSERT_SHAPE(kernel, "[4,16]");

    rf_session *session;
    rf_tensor fed = test_draw(RF_FLOAT32, RF_SHAPE(1, 6, 4), &(uint64_t){ 1 }), got;
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_eval(session, initialize, NULL));
    ASSERT_FAILS(rf_session_run(session, &(rf_feed){ x, fed }, 1, &y, 1, &got), RF_ERR_ARGUMENT,
                 "index 5");
    float whole[5 * 4];
    for (int64_t length = 5; length > 0; length -= 2) { /* no place depends on a later one */
        fed.shape.dims[1] = length;
        ASSERT_OK(rf_session_run(session, &(rf_feed){ x, fed }, 1, &y, 1, &got));
        if (length == 5)
            memcpy(whole, got.data, sizeof whole);
        for (size_t i = 0; i < rf_tensor_count(&got); i++)
            test_assert_element("prefix", &got, i, whole[i], 1e-5);
    }
    rf_session_destroy(session);
}
END_TEST

START_TEST(misfits_are_refused)
{
    rf_value heads = rf_zeros(NULL, RF_FLOAT32, RF_SHAPE(1, 2, 2, 3));
    rf_value other = rf_zeros(NULL, RF_FLOAT32, RF_SHAPE(1, 2, 2, 4));
    ASSERT_REFUSED(rf_attention(NULL, heads, other, heads, NULL), RF_ERR_SHAPE,
                   "[1,2,2,3], [1,2,2,4] and [1,2,2,3]");
    ASSERT_REFUSED(
        rf_attention(NULL, heads, heads, heads, RF_OPTIONS(rf_attention_options, .dropout = 0.1)),
        RF_ERR_ARGUMENT, "needs a seed");
    ASSERT_REFUSED(rf_rotary(NULL, heads, RF_NONE, RF_NONE, 10), RF_ERR_SHAPE, "an even depth");
    rf_sequence x = { rf_zeros(NULL, RF_FLOAT32, RF_SHAPE(1, 2, 6)), RF_NONE };
    ASSERT_REFUSED(
        rf_multi_head_attention(NULL, x, x, x, RF_OPTIONS(rf_transformer_options, .num_heads = 4)),
        RF_ERR_SHAPE, "a width of 6 does not divide among 4 heads");
    ASSERT_REFUSED(rf_transformer_block(NULL, x, (rf_sequence){ heads, RF_NONE }, NULL),
                   RF_ERR_SHAPE, "expected [batch,length,width]");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, attention_matches_plain_loops, 0, 2 * LENGTH(problems));
    tcase_add_loop_test(cases, attention_matches_differences, 0, 8);
    tcase_add_loop_test(cases, padding_and_the_end_of_a_cache_change_no_bit, 0, 2);
    tcase_add_test(cases, dropout_keeps_its_share_independently);
    tcase_add_loop_test(cases, rotary_turns_pairs_by_their_real_places, 0, 2);
    tcase_add_loop_test(cases, activations_match_their_formulas, 0, 3);
    tcase_add_loop_test(cases, norms_match_differences, 0, 4);
    tcase_add_test(cases, a_large_mean_does_not_swamp_the_variance);
    tcase_add_test(cases, a_block_makes_its_variables_and_takes_any_length);
    tcase_add_test(cases, misfits_are_refused);
}
