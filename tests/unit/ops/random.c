/* Random ops, against Philox's published vectors and against numbers from TensorFlow 2.19. */
#include "kernels/cpu/random/random.h"
#include "graph/graph.h"
#include "kernels/cpu/random/philox.h"
#include "support/numbers.h"

#define COUNT 10007

/* The known-answer tests of the Random123 library. */
START_TEST(philox_gives_the_published_answers)
{
    static const struct {
        uint32_t counter[4], key[2], want[4];
    } vectors[] = {
        { { 0, 0, 0, 0 }, { 0, 0 }, { 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 } },
        { { 0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff },
          { 0xffffffff, 0xffffffff },
          { 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd } },
        { { 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344 },
          { 0xa4093822, 0x299f31d0 },
          { 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 } },
    };
    uint32_t got[4];
    rf_philox(vectors[_i].counter, vectors[_i].key, got);
    ck_assert_mem_eq(got, vectors[_i].want, sizeof got);
}
END_TEST

typedef rf_value sampler(rf_graph *g, rf_dtype dtype, rf_shape shape, double a, double b,
                         int64_t seed);

/* With graph seed -5 and op seed 11. */
static const struct {
    sampler *build;
    rf_dtype dtype;
    double a, b;
    double start[5], last, sum; /* of the first run */
    double next_first, next_last;
} sequences[] = {
    { rf_random_uniform,
      RF_FLOAT32,
      -3.3,
      7.1,
      { -2.3944845, 5.2284737, -1.5482205, -3.234986, 6.3882875 },
      -0.24447632,
      19100.55639410019,
      5.813344,
      -1.3464121 },
    { rf_random_uniform,
      RF_FLOAT64,
      -3.3,
      7.1,
      { 3.9441275949188945, 0.3142430753726768, 1.4063017454479532, 6.017929813633846,
        3.4613481557815104 },
      6.628485882474297,
      19471.30597307578,
      -3.1932329410793114,
      5.198263269737905 },
    { rf_random_uniform,
      RF_INT32,
      -5,
      1000000007,
      { 211811549, 625880368, 382021963, 868956347, 888618378 },
      772460847,
      4741571376885,
      493890055,
      930955581 },
    { rf_random_uniform,
      RF_INT64,
      -5,
      1000000007,
      { 197464545, 87817327, 723462170, 711448475, 773810461 },
      837788570,
      5047733742831,
      527223155,
      648323641 },
    { rf_random_normal,
      RF_FLOAT32,
      0.5,
      2,
      { -3.4979835, 2.3827066, 0.648231, 4.271925, 0.7560179 },
      2.4607503,
      5101.339040368795,
      -0.48238003,
      -2.056371 },
    { rf_random_normal,
      RF_FLOAT64,
      0.5,
      2,
      { 1.8914126805528182, -0.478206507664823, -1.0316869021399602, 2.499290479784496,
        -0.6884742004668445 },
      -0.10886549923338429,
      4963.322676598865,
      1.6499323403535822,
      -0.7572513231583553 },
    { rf_truncated_normal,
      RF_FLOAT32,
      0.5,
      2,
      { -3.4979835, 2.3827066, 0.648231, 4.271925, 0.4269762 },
      1.8499665,
      4844.523944199085,
      -0.48238003,
      1.4440165 },
    { rf_truncated_normal,
      RF_FLOAT64,
      0.5,
      2,
      { 1.8914126805528182, -0.478206507664823, -1.2128266354032795, 0.15053952819977962,
        0.6963486653269939 },
      -1.2111237686161438,
      4952.988830935947,
      1.6499323403535822,
      0.24098627917036386 },
};

static rf_value build_sequence(int index)
{
    rf_graph_set_seed(NULL, -5);
    return sequences[index].build(NULL, sequences[index].dtype, RF_SHAPE(COUNT), sequences[index].a,
                                  sequences[index].b, 11);
}

/* The random node behind a value that may have been scaled and shifted. */
static const rf_node *source_of(rf_value value)
{
    rf_edge edge;
    ASSERT_OK(rf_value_edge(value, false, &edge));
    const rf_node *node = edge.node;
    while (!rf_node_is(node, RF_OP_RANDOM))
        node = node->in[0].node;
    return node;
}

static rf_session *open_session(int threads)
{
    rf_session *session;
    ASSERT_OK(
        rf_session_create(NULL, RF_OPTIONS(rf_session_options, .threads = threads), &session));
    return session;
}

static rf_tensor run(rf_session *session, rf_value value)
{
    rf_tensor tensor;
    ASSERT_OK(rf_session_eval(session, value, &tensor));
    return tensor;
}

/* Uniforms are exact. Normals pass through the C library's log, sin and cos, which may differ from
 * the one that TensorFlow used by a unit in the last place of numbers below 8. */
static long double tolerance_of(int index)
{
    return sequences[index].build == rf_random_uniform ? 0
                                                       : 8 * test_epsilon(sequences[index].dtype);
}

static void assert_number(int index, const rf_tensor *got, size_t at, double want)
{
    test_assert_element("random", got, at, got->dtype == RF_FLOAT32 ? (float)want : want,
                        tolerance_of(index));
}

START_TEST(sequences_are_tensorflows_in_every_session)
{
    rf_value value = build_sequence(_i);
    for (int threads = 1; threads <= 2; threads++) {
        rf_session *session = open_session(threads);
        rf_tensor got = run(session, value);
        ck_assert(got.dtype == sequences[_i].dtype && rf_tensor_count(&got) == COUNT);
        for (size_t i = 0; i < RF_LENGTH(sequences[_i].start); i++)
            assert_number(_i, &got, i, sequences[_i].start[i]);
        assert_number(_i, &got, COUNT - 1, sequences[_i].last);

        test_number sum = 0;
        for (size_t i = 0; i < COUNT; i++)
            sum += test_get(&got, i);
        ck_assert_ldouble_le(cabsl(sum - sequences[_i].sum), COUNT * tolerance_of(_i) + 1e-11L);

        got = run(session, value);
        assert_number(_i, &got, 0, sequences[_i].next_first);
        assert_number(_i, &got, COUNT - 1, sequences[_i].next_last);
        rf_session_destroy(session);
    }
}
END_TEST

static rf_tensor make_piece(const rf_node *node, int64_t first, int64_t count, int threads)
{
    rf_tensor in[3], out = test_zeros(node->out[0].dtype, RF_SHAPE(count));
    for (size_t i = 0; i < node->n_in; i++)
        in[i] = i ? *rf_edge_tensor(node->in[i]) : rf_tensor_view(RF_INT64, RF_SHAPE(1), &count);
    ASSERT_OK(node->def->compute(&(rf_kernel_args){ .def = node->def,
                                                    .attrs = node->parsed,
                                                    .in = in,
                                                    .n_in = node->n_in,
                                                    .out = &out,
                                                    .n_out = 1,
                                                    .threads = threads,
                                                    .first_element = first }));
    return out;
}

START_TEST(pieces_have_the_bits_of_the_whole)
{
    const rf_node *node = source_of(build_sequence(_i));
    rf_tensor whole = make_piece(node, 0, COUNT, 1);
    const int64_t cuts[] = { 0, 1, 2, 2, 7, 1001, 9998, COUNT };
    for (int i = 0; i + 1 < LENGTH(cuts); i++) {
        rf_tensor piece = make_piece(node, cuts[i], cuts[i + 1] - cuts[i], 3);
        const char *want = (const char *)whole.data + (size_t)cuts[i] * rf_dtype_size(whole.dtype);
        ck_assert(memcmp(piece.data, want, rf_tensor_bytes(&piece)) == 0);
    }
}
END_TEST

/* Samples are drawn many at a time, so a carry in the 128-bit counter may fall among them. */
START_TEST(the_counter_carries_between_any_two_samples)
{
    enum {
        SAMPLES = 150
    };
    for (uint64_t before = 1; before < SAMPLES; before++) {
        const rf_random_sequence sequence = { RF_UNIFORM, RF_FLOAT32, .seed = 5,
                                              .seed2 = UINT32_MAX,
                                              .skip = (_i ? 0 : (uint64_t)1 << 32) - before };
        float got[SAMPLES][4], want[SAMPLES][4];
        rf_random_fill(&sequence, 0, sizeof got / sizeof(float), got, 1);
        uint32_t counter[] = { (uint32_t)sequence.skip, (uint32_t)(sequence.skip >> 32), UINT32_MAX,
                               0 };
        for (int i = 0; i < SAMPLES; i++) {
            uint32_t bits[4];
            rf_philox(counter, (const uint32_t[]){ 5, 0 }, bits);
            for (int j = 0; j < 4; j++)
                want[i][j] = ldexpf((float)(bits[j] % (1 << 23)), -23);
            for (int word = 0; word < 4 && ++counter[word] == 0;)
                word++;
        }
        ck_assert_mem_eq(got, want, sizeof want);
    }
}
END_TEST

START_TEST(seeds_are_derived_as_in_tensorflow)
{
    static const struct {
        int64_t graph, op, seed, seed2;
    } cases[] = {
        { RF_NO_SEED, RF_NO_SEED, 0, 0 },
        { RF_NO_SEED, 2, 87654321, 2 },
        { 0, 0, 0, 2147483647 },
        { 1099511627776, -1099511627776, 512, 2147483135 },
    };
    rf_graph_set_seed(NULL, cases[_i].graph);
    const rf_node *node =
        source_of(rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, 0, 1, cases[_i].op));
    ck_assert_int_eq(rf_attrs_int(node->attrs, "seed", -1), cases[_i].seed);
    ck_assert_int_eq(rf_attrs_int(node->attrs, "seed2", -1), cases[_i].seed2);
}
END_TEST

static double first_draw(rf_value value)
{
    rf_session *session = open_session(1);
    rf_tensor got = run(session, value);
    double number = rf_tensor_at(&got, 0);
    rf_session_destroy(session);
    return number;
}

START_TEST(only_seeded_ops_repeat)
{
    rf_value unseeded = rf_random_uniform(NULL, RF_FLOAT64, RF_SCALAR, 0, 1, RF_NO_SEED);
    ck_assert_double_ne(first_draw(unseeded), first_draw(unseeded));
    ck_assert_double_eq(first_draw(rf_random_uniform(NULL, RF_FLOAT32, RF_SCALAR, -10, 10, 2)),
                        3.574932F);

    rf_graph_set_seed(NULL, 7);
    rf_value a = rf_random_normal(NULL, RF_FLOAT64, RF_SCALAR, 0, 1, RF_NO_SEED);
    rf_value b = rf_random_normal(NULL, RF_FLOAT64, RF_SCALAR, 0, 1, RF_NO_SEED);
    ck_assert_double_eq(first_draw(a), first_draw(a));
    ck_assert_double_ne(first_draw(a), first_draw(b));
}
END_TEST

START_TEST(bad_requests_are_refused)
{
    rf_shape two = RF_SHAPE(2);
    ASSERT_REFUSED(rf_random_uniform(NULL, RF_INT32, two, 3, 3, 1), RF_ERR_ARGUMENT,
                   "[3, 3) is empty");
    ASSERT_REFUSED(rf_random_uniform(NULL, RF_FLOAT32, two, 0, 1e39, 1), RF_ERR_ARGUMENT,
                   "not finite");
    ASSERT_REFUSED(rf_random_uniform(NULL, RF_INT64, two, 0, 1.5, 1), RF_ERR_TYPE,
                   "cannot hold 1.5");
    ASSERT_REFUSED(rf_random_uniform(NULL, RF_INT8, two, 0, 5, 1), RF_ERR_TYPE, "int8");
    ASSERT_REFUSED(rf_random_normal(NULL, RF_INT32, two, 0, 1, 1), RF_ERR_TYPE, "int32");
    ASSERT_REFUSED(rf_random_normal(NULL, RF_FLOAT32, RF_SHAPE(-1), 0, 1, 1), RF_ERR_SHAPE, "-1");
    ASSERT_REFUSED(rf_truncated_normal(NULL, RF_FLOAT32, two, 0, -1, 1), RF_ERR_ARGUMENT,
                   "stddev -1");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, philox_gives_the_published_answers, 0, 3);
    tcase_add_loop_test(cases, sequences_are_tensorflows_in_every_session, 0, LENGTH(sequences));
    tcase_add_loop_test(cases, pieces_have_the_bits_of_the_whole, 0, LENGTH(sequences));
    tcase_add_loop_test(cases, the_counter_carries_between_any_two_samples, 0, 2);
    tcase_add_loop_test(cases, seeds_are_derived_as_in_tensorflow, 0, 4);
    tcase_add_test(cases, only_seeded_ops_repeat);
    tcase_add_test(cases, bad_requests_are_refused);
}
