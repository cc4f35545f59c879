/* What a step sends: bfloat16, and the mirrors that workers keep. Runs on 4 ranks over mpi.
 *
 * The loss is the sum of w * w / 2, so a gradient is w as the worker saw it. With a rate of 1/4,
 * every value can be foretold exactly. */
#include <math.h>

#include "runtime/rank/usage.h"
#include "support/ranks.h"

enum {
    ROWS = 1201, /* several pieces on each of two servers */
    COLUMNS = 500,
    COUNT = ROWS * COLUMNS,
    LOOKED_UP = 64,
    SMALL_CHANGE = 200, /* bytes of scalars and signals */
};

static rf_cluster *cluster;
static rf_graph *g;
static rf_session *session;
static rf_value w, barrier, train, gate;
static bool is_narrow;
static float want[COUNT];

static float seen(float x)
{
    int exponent;
    float fraction = frexpf(x, &exponent);
    return is_narrow ? ldexpf(nearbyintf(256 * fraction), exponent - 8) : x;
}

static void set_values(uint64_t seed)
{
    for (int i = 0; i < COUNT; i++)
        want[i] = (float)test_random(&seed);
    test_eval(session, barrier);
    if (test_rank == 0)
        ASSERT_OK(rf_session_assign(session, w,
                                    rf_tensor_view(RF_FLOAT32, RF_SHAPE(ROWS, COLUMNS), want)));
    test_eval(session, barrier);
}

/* Returns whether this rank is a worker. */
static bool begin(int servers, bool narrow, bool is_table)
{
    cluster = test_open_cluster(servers);
    is_narrow = narrow;
    g = NULL;
    session = NULL;
    if (!rf_cluster_is_worker(cluster))
        return false;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    barrier = rf_replica_sum(g, rf_scalar(g, RF_INT32, 1));
    w = is_table
            ? rf_embedding_table(g, "w", RF_FLOAT32, RF_SHAPE(ROWS, COLUMNS), rf_init_constant(0))
            : rf_get_variable(g, "w", RF_FLOAT32, RF_SHAPE(ROWS, COLUMNS), rf_init_constant(0));
    rf_value read =
        is_table ? rf_embedding_lookup(g, w, rf_range(g, RF_INT64, 0, LOOKED_UP, 1)) : w;
    rf_value squares = rf_sum(g, rf_multiply(g, read, read));
    gate = rf_placeholder(g, "gate", RF_FLOAT64, RF_SCALAR);
    rf_optimizer *optimizer = rf_optimizer_create(g, "sgd", 0.25);
    rf_optimizer_set_sync(optimizer, gate);
    rf_optimizer_set_wire_dtype(optimizer, narrow ? "bfloat16" : "float32");
    train = rf_optimizer_minimize(optimizer, rf_scale(g, squares, 0.5), RF_NONE);
    session = test_open_session(g, cluster);
    set_values(1);
    return true;
}

static void end(void)
{
    rf_session_destroy(session);
    rf_graph_destroy(g);
    ASSERT_OK(rf_cluster_close(cluster));
}

/* A negative weight makes the servers fail the step. */
static rf_status try_step(double weight, rf_value also, rf_tensor *result)
{
    rf_tensor results[2];
    *rf_thread_usage() = (rf_usage){ 0 };
    rf_status status =
        rf_session_run(session, RF_FEEDS({ gate, rf_tensor_view(RF_FLOAT64, RF_SCALAR, &weight) }),
                       (rf_value[]){ train, also }, result ? 2 : 1, results);
    if (result && status == RF_OK)
        *result = results[1];
    return status;
}

static void foretell(int count)
{
    for (int i = 0; i < count; i++)
        want[i] -= 0.25F * seen(want[i]);
}

/* Checks the bytes, as multiples of `count` elements on the wire, and then the variable. */
static void check_step(int count, double sent, double received)
{
    ASSERT_OK(try_step(1, RF_NONE, NULL));
    double bytes = count * (is_narrow ? 2 : 4), ids = count < COUNT ? 2 * 8 * LOOKED_UP : 0;
    ck_assert_double_eq_tol(rf_thread_usage()->sent, sent * bytes + ids, SMALL_CHANGE);
    ck_assert_double_eq_tol(rf_thread_usage()->received, received * bytes, SMALL_CHANGE);
    foretell(count);
    rf_tensor got;
    ASSERT_OK(rf_session_eval(session, w, &got));
    ck_assert(memcmp(got.data, (const void *)want, sizeof want) == 0);
}

START_TEST(a_variable_is_sent_again_only_after_anything_else_has_happened_to_it)
{
    if (begin(2, _i, false)) {
        check_step(COUNT, 1, 2);
        check_step(COUNT, 1, 1);
        check_step(COUNT, 1, 1);
        set_values(2);
        check_step(COUNT, 1, 2);
        check_step(COUNT, 1, 1);
        ck_assert_int_ne(try_step(-1, RF_NONE, NULL), RF_OK);
        check_step(COUNT, 1, 2);
        ASSERT_OK(try_step(1, barrier, &(rf_tensor){ 0 })); /* another plan */
        foretell(COUNT);
        check_step(COUNT, 1, 2);
        check_step(COUNT, 1, 1);
    }
    end();
}
END_TEST

START_TEST(rows_of_a_table_travel_in_half_the_bytes)
{
    if (begin(2, _i, true))
        for (int step = 0; step < 2; step++)
            check_step(LOOKED_UP * COLUMNS, 1, 1);
    end();
}
END_TEST

START_TEST(a_fetch_beside_a_step_is_exact)
{
    if (begin(_i ? 2 : 0, true, false)) {
        for (int step = 0; step < 2; step++) {
            rf_tensor got = { .data = NULL };
            ASSERT_OK(try_step(1, w, &got));
            foretell(COUNT);
            ck_assert(got.data && memcmp(got.data, (const void *)want, sizeof want) == 0);
        }
    }
    end();
}
END_TEST

/* Gradients are summed in a variable, which the same run then applies. */
static void apply_accumulated(rf_shape shape, bool is_ordered_by_control)
{
    rf_value v = rf_get_variable(g, "v", RF_FLOAT32, shape, rf_init_constant(0));
    rf_value sum = rf_get_variable(g, "sum", RF_FLOAT32, shape, rf_init_constant(0));
    rf_value add = rf_assign_add(g, sum, rf_ones_like(g, sum)), apply = RF_NONE;
    rf_optimizer *optimizer = rf_optimizer_create(g, "sgd", 1);
    rf_optimizer_set_wire_dtype(optimizer, "bfloat16");
    RF_WITH (rf_scope_after(g, &add, is_ordered_by_control))
        apply = rf_optimizer_apply(optimizer, &v, &sum, 1, RF_NONE);
    rf_value step = rf_group(g, (rf_value[]){ add, apply }, 2);
    ASSERT_OK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int i = 0; i < 2; i++)
        ASSERT_OK(rf_session_eval(session, step, NULL));
    ck_assert_double_eq(test_eval(session, rf_sum(g, v)), -3.0 * (double)rf_shape_count(shape));
}

START_TEST(a_variable_is_rounded_as_it_is_at_its_readers_turn)
{
    if (begin(_i & 2 ? 2 : 1, false, false) && test_rank == 0)
        apply_accumulated(_i & 2 ? RF_SHAPE(ROWS, COLUMNS) : RF_SHAPE(3), _i & 1);
    end();
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    tcase_add_loop_test(cases, a_variable_is_sent_again_only_after_anything_else_has_happened_to_it,
                        0, 2);
    tcase_add_loop_test(cases, rows_of_a_table_travel_in_half_the_bytes, 0, 2);
    tcase_add_loop_test(cases, a_fetch_beside_a_step_is_exact, 0, 2);
    tcase_add_loop_test(cases, a_variable_is_rounded_as_it_is_at_its_readers_turn, 0, 4);
}
