/* Lengths that depend on data, bags, hashing and the global norm, in one process. */
#include <float.h>
#include <string.h>

#include "compile/passes.h"
#include "ops/array/gather.h"
#include "ops/replica/sparse_gradient.h"
#include "runtime/session/plan_stats.h"
#include "support/numbers.h"

static rf_session *session;

static void open_session(void)
{
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
}

static void close_session(void)
{
    rf_session_destroy(session);
}

static rf_tensor run(rf_value value, rf_value fed, rf_tensor tensor)
{
    rf_tensor got;
    ASSERT_OK(rf_session_run(session, RF_FEEDS({ fed, tensor }), &value, 1, &got));
    return got;
}

#define IDS(...)                                                          \
    rf_tensor_view(RF_INT64, RF_SHAPE(RF_COUNT_OF(int64_t, __VA_ARGS__)), \
                   (int64_t[]){ __VA_ARGS__ })

static void assert_ids(rf_tensor got, rf_tensor want)
{
    ck_assert_str_eq(rf_shape_text(got.shape).text, rf_shape_text(want.shape).text);
    ck_assert_mem_eq(got.data, want.data, rf_tensor_bytes(&want));
}

START_TEST(one_plan_serves_every_length)
{
    rf_value x = rf_placeholder(NULL, "x", RF_INT64, RF_SHAPE(RF_UNKNOWN)), places;
    rf_value distinct = rf_unique(NULL, x, &places);
    ASSERT_SHAPE(distinct, "[?]");
    rf_value doubled = rf_add(NULL, distinct, rf_identity(NULL, NULL, distinct));
    rf_value joined = rf_concat(NULL, RF_LIST(doubled, x), 0), shape = rf_shape_of(NULL, doubled);

    assert_ids(run(joined, x, IDS(7, -1, 7, 3)), IDS(14, -2, 6, 7, -1, 7, 3));
    assert_ids(run(joined, x, IDS(5, 5, 5, 5)), IDS(10, 5, 5, 5, 5));
    assert_ids(run(joined, x, IDS(1, 2, 3, 4)), IDS(2, 4, 6, 8, 1, 2, 3, 4));
    assert_ids(run(places, x, IDS(7, -1, 7, 3)), IDS(0, 1, 0, 2));
    assert_ids(run(shape, x, IDS(7, -1, 7, 3)), IDS(3));
    assert_ids(run(shape, x, rf_tensor_view(RF_INT64, RF_SHAPE(0), NULL)), IDS(0));
}
END_TEST

START_TEST(a_varying_length_is_never_taken_for_its_bound)
{
    rf_value x = rf_placeholder(NULL, "x", RF_INT64, RF_SHAPE(3)), places;
    rf_value distinct = rf_unique(NULL, x, &places);
    rf_value column = rf_ones(NULL, RF_INT64, RF_SHAPE(2, 1));
    rf_value too_many = rf_shift(NULL, rf_size(NULL, distinct), 2);
    rf_value bad[] = { RF_NONE, RF_NONE, RF_NONE, RF_NONE, RF_NONE };
    bad[0] = rf_transpose(NULL, distinct, RF_ALL_AXES);
    bad[1] = rf_add(NULL, distinct, column);
    bad[2] = rf_broadcast_to(NULL, too_many, rf_shape_of(NULL, distinct));
    bad[3] = rf_add(NULL, distinct, x);
    bad[4] = rf_graph_add(NULL, &rf_op_segment_sum, NULL, RF_LIST(x, places, too_many), NULL);
    static const char *const messages[] = {
        "cannot take \"Unique:0\", whose length is known only in the run",
        "only a first dimension may depend",
        "not from values computed in the run",
        "[2] and [3] do not broadcast",
        "would have 4 rows, but at most 3",
    };
    ASSERT_FAILS(rf_session_run(session, RF_FEEDS({ x, IDS(4, 4, 9) }), &bad[_i], 1, NULL),
                 _i < 3 ? RF_ERR_UNSUPPORTED : RF_ERR_SHAPE, messages[_i]);
}
END_TEST

static rf_value add_table(const char *name, rf_shape shape)
{
    return rf_embedding_table(NULL, name, RF_FLOAT64, shape, rf_init_uniform(-1, 1, 3));
}

START_TEST(bags_leave_out_their_padding)
{
    static const int32_t ids[3][3] = { { 4, 0, 4 }, { 0, 0, 0 }, { 1, 2, 3 } };
    rf_combiner combiner = (rf_combiner)(_i % 3);
    bool pads = _i / 3;
    rf_value table = add_table("table", RF_SHAPE(5, 2));
    rf_value bags = rf_placeholder(NULL, "bags", RF_INT32, RF_SHAPE(RF_UNKNOWN, RF_UNKNOWN));
    rf_value combined = rf_embedding_bag(NULL, table, bags, combiner, pads ? 0 : RF_NO_PADDING);
    ASSERT_SHAPE(combined, "[?,2]");
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(NULL), NULL));
    rf_tensor got[2], fed = rf_tensor_view(RF_INT32, RF_SHAPE(3, 3), ids);
    ASSERT_OK(rf_session_run(session, RF_FEEDS({ bags, fed }), RF_LIST(combined, table), got));

    for (int i = 0; i < 6; i++) {
        double sum = 0, count = 0;
        for (const int32_t *id = ids[i / 2]; id < ids[i / 2] + 3; id++) {
            sum += pads && !*id ? 0 : rf_tensor_at(&got[1], *id * 2 + i % 2);
            count += !pads || *id;
        }
        double divisors[] = { 1, count, sqrt(count) };
        ck_assert_double_eq_tol(rf_tensor_at(&got[0], i), count > 0 ? sum / divisors[combiner] : 0,
                                8 * DBL_EPSILON); /* three terms below 1 */
    }
}
END_TEST

START_TEST(the_hash_is_splitmix64)
{
    /* That generator's first outputs for the seeds 0 and 1234567. */
    const uint64_t first[] = { 0xE220A8397B1DCDAFU, 6457827717110365317U }, buckets = 1000003;
    ASSERT_ELEMENTS(rf_hash_ids(NULL, TEST_VECTOR(RF_INT32, 0, 1234567), (int64_t)buckets),
                    first[0] % buckets, first[1] % buckets);
    ASSERT_REFUSED(rf_hash_ids(NULL, TEST_VECTOR(RF_INT64, 1), 0), RF_ERR_ARGUMENT, "buckets is 0");
}
END_TEST

static double norm_of(rf_value x, rf_value y)
{
    rf_tensor got;
    rf_slices gradients[] = { { x, RF_NONE }, { y, RF_NONE } };
    ASSERT_OK(rf_session_eval(session, rf_global_norm(NULL, gradients, 2, false), &got));
    return rf_tensor_at(&got, 0);
}

START_TEST(the_global_norm_does_not_depend_on_the_cut)
{
    uint64_t random = 1;
    rf_tensor x = test_zeros(RF_FLOAT64, RF_SHAPE(50, 11));
    long double squares = 0;
    for (size_t i = 0; i < rf_tensor_count(&x); i++) {
        double element = ldexp(test_random(&random), 100 * _i - 500 + (int)i / 22);
        test_set(&x, i, element);
        squares += (long double)element * element;
    }
    rf_value all = rf_constant(NULL, x);
    double norms[2];
    for (int i = 0; i < 2; i++) {
        rf_value head = rf_slice(NULL, all, RF_INTS(0, 0), RF_INTS(47 * i, -1));
        norms[i] = norm_of(rf_slice(NULL, all, RF_INTS(47 * i, 0), RF_INTS(-1, -1)), head);
    }
    ck_assert_double_eq(norms[0], norms[1]);
    ck_assert_double_eq_tol((double)(norms[0] / sqrtl(squares)), 1,
                            11 * DBL_EPSILON); /* in a row */
    ck_assert_double_nan(norm_of(all, rf_scalar(NULL, RF_FLOAT32, INFINITY)));
}
END_TEST

START_TEST(a_table_is_not_initialised_until_its_last_piece_is)
{
    enum {
        ROWS = 200000
    };
    rf_value table = rf_embedding_table(NULL, "t", RF_INT64, RF_SHAPE(ROWS), rf_init_constant(0));
    rf_value divisors = rf_range(NULL, RF_INT64, 1 - ROWS, 1, 1), assign = RF_NONE;
    RF_WITH (rf_scope_colocate(NULL, table))
        assign = rf_assign(NULL, table, rf_floor_div(NULL, divisors, divisors));
    ASSERT_FAILS(rf_session_eval(session, rf_value_node(assign), NULL), RF_ERR_NUMERIC,
                 "@row150000");
    rf_value first = rf_embedding_lookup(NULL, table, TEST_VECTOR(RF_INT32, 0));
    ASSERT_FAILS(rf_session_eval(session, first, NULL), RF_ERR_STATE, "\"t\" is not initialised");
}
END_TEST

START_TEST(a_synchronous_table_must_be_on_the_servers)
{
    rf_value rows =
        rf_embedding_lookup(NULL, add_table("t", RF_SHAPE(5)), TEST_VECTOR(RF_INT32, 0));
    rf_optimizer *optimizer = rf_optimizer_create(NULL, "sgd", 1);
    rf_optimizer_set_sync(optimizer, RF_NONE);
    rf_value step = rf_optimizer_minimize(optimizer, rows, RF_NONE);
    rf_rank_survey ranks[2];
    ASSERT_FAILS(rf_survey_step(rf_graph_resolve(NULL),
                                &(rf_target){ .roles = { .workers = 2, .servers = 0 } },
                                RF_NO_FEEDS, &step, 1, ranks),
                 RF_ERR_UNSUPPORTED, "table \"t\" is updated synchronously");
}
END_TEST

/* Only the gradient's pieces and a few numbers reach a server, never another server's rows. */
START_TEST(clipping_by_norm_gathers_no_gradient)
{
    rf_scope_servers(NULL);
    rf_value w = rf_get_variable(NULL, "w", RF_FLOAT32, RF_SHAPE(900, 1000), rf_init_constant(0));
    rf_optimizer *optimizer = rf_optimizer_create(NULL, "sgd", 1);
    rf_optimizer_set_sync(optimizer, RF_NONE);
    rf_optimizer_set(optimizer, "global_clipnorm", 1);
    rf_value step = rf_optimizer_minimize(optimizer, rf_square(NULL, w), RF_NONE);
    rf_rank_survey ranks[5];
    ASSERT_OK(rf_survey_step(rf_graph_resolve(NULL),
                             &(rf_target){ .roles = { .workers = 2, .servers = 3 } }, RF_NO_FEEDS,
                             &step, 1, ranks));
    for (int rank = 2; rank < 5; rank++)
        ck_assert_uint_lt(ranks[rank].bytes_received, 2 * ranks[rank].variable_bytes + 1000);
}
END_TEST

/* Otherwise they would lie in shared memory, whose small pages make an update twice as slow. */
START_TEST(the_slots_of_a_table_are_tables)
{
    rf_value rows =
        rf_embedding_lookup(NULL, add_table("t", RF_SHAPE(5)), TEST_VECTOR(RF_INT32, 0));
    rf_value w = rf_get_variable(NULL, "w", RF_FLOAT64, RF_SHAPE(5), rf_init_constant(1));
    rf_optimizer_minimize(rf_optimizer_create(NULL, "adam", 1), rf_add(NULL, rows, w), RF_NONE);
    size_t count;
    const rf_value *state = rf_collection_get(NULL, RF_OPTIMIZER_STATE, &count);
    ck_assert_uint_eq(count, 6); /* two slots for each, and two powers */
    for (size_t i = 0; i < count; i++) {
        const rf_node *node = rf_graph_resolve(NULL)->nodes.at[state[i].node];
        ck_assert_int_eq(rf_node_is_table(node), strncmp(node->name, "t/", 2) == 0);
    }
}
END_TEST

/* The graph's products and its work on rows by id, in their order, with a space after each. */
static void assert_order(const char *want)
{
    const rf_graph *g = rf_graph_resolve(NULL);
    rf_pool pool = { 0 };
    rf_node **order;
    ASSERT_OK(rf_order(g, &(rf_target){ 0 }, &pool, &order));
    bool *has_run = rf_pool_alloc(&pool, g->nodes.count, sizeof *has_run);
    const char *got = "";
    for (size_t n = 0; n < g->nodes.count; n++) {
        const rf_node *node = order[n];
        for (size_t i = 0; i < node->n_in; i++)
            ck_assert(has_run[node->in[i].node->id]);
        has_run[node->id] = true;
        if (rf_node_is_lookup(node) || rf_op_def_takes_ids(node->def) ||
            strcmp(node->def->name, "MatMul") == 0)
            got = rf_pool_format(&pool, "%s%s ", got, node->def->name);
    }
    ck_assert_str_eq(got, want);
    rf_pool_release(&pool);
}

START_TEST(rows_travel_while_the_worker_computes)
{
    rf_scope_servers(NULL);
    rf_value ids = rf_placeholder(NULL, "ids", RF_INT32, RF_SHAPE(RF_UNKNOWN, 2));
    rf_value x = rf_embedding_lookup(NULL, add_table("t", RF_SHAPE(5, 3)), ids);
    rf_value w = rf_get_variable(NULL, "w", RF_FLOAT64, RF_SHAPE(6, 1), rf_init_constant(1));
    rf_value y = rf_matmul(NULL, rf_reshape(NULL, x, RF_SHAPE(RF_UNKNOWN, 6)), w);
    rf_value frozen = rf_freeze(NULL, add_table("frozen", RF_SHAPE(7)));
    rf_value later = rf_embedding_lookup(NULL, frozen, rf_hash_ids(NULL, ids, 7));
    rf_optimizer *optimizer = rf_optimizer_create(NULL, "adagrad", 1);
    rf_optimizer_set_sync(optimizer, RF_NONE);
    rf_optimizer_minimize(optimizer, rf_multiply(NULL, y, later), RF_NONE);
    assert_order("GatherV2 GatherV2 MatMul MatMul RfReplicaSparseMean SparseApplyAdagrad MatMul ");
}
END_TEST

START_TEST(misuse_is_refused)
{
    rf_value table = add_table("table", RF_SHAPE(5, 2)), ids = TEST_VECTOR(RF_INT32, 1);
    rf_value plain = rf_get_variable(NULL, "plain", RF_FLOAT64, RF_SHAPE(5), rf_init_constant(0));
    ASSERT_REFUSED(add_table("empty", RF_SHAPE(5, 0)), RF_ERR_SHAPE, "[5,0]");
    ASSERT_REFUSED(add_table("scalar", RF_SCALAR), RF_ERR_SHAPE, "a table needs rows");
    ASSERT_REFUSED(rf_embedding_lookup(NULL, plain, ids), RF_ERR_ARGUMENT, "\"plain\" is not from");
    ASSERT_REFUSED(rf_embedding_lookup(NULL, table, plain), RF_ERR_TYPE, "int32 or int64");
    ASSERT_REFUSED(rf_embedding_bag(NULL, table, ids, RF_COMBINE_SUM, 0), RF_ERR_SHAPE,
                   "[batch, n]");
    ASSERT_REFUSED(rf_embedding_bag(NULL, table, ids, (rf_combiner)3, 0), RF_ERR_ARGUMENT,
                   "3 is not");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_checked_fixture(cases, open_session, close_session);
    tcase_add_test(cases, one_plan_serves_every_length);
    tcase_add_loop_test(cases, a_varying_length_is_never_taken_for_its_bound, 0, 5);
    tcase_add_loop_test(cases, bags_leave_out_their_padding, 0, 6);
    tcase_add_test(cases, the_hash_is_splitmix64);
    tcase_add_loop_test(cases, the_global_norm_does_not_depend_on_the_cut, 0, 10);
    tcase_add_test(cases, a_table_is_not_initialised_until_its_last_piece_is);
    tcase_add_test(cases, a_synchronous_table_must_be_on_the_servers);
    tcase_add_test(cases, clipping_by_norm_gathers_no_gradient);
    tcase_add_test(cases, the_slots_of_a_table_are_tables);
    tcase_add_test(cases, rows_travel_while_the_worker_computes);
    tcase_add_test(cases, misuse_is_refused);
}
