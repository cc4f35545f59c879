/* Learning-rate schedules: their values, and what they add to a plan. */
#include "compile/lower/program.h"
#include "compile/plan.h"
#include "compile/plan_ops.h"
#include "support/numbers.h"

static void assert_rates(const rf_rate_options *options, const double *want, size_t count)
{
    for (size_t step = 0; step < count; step++) {
        rf_value now = rf_scalar(NULL, RF_INT64, (double)step);
        rf_tensor got = test_folded(rf_scheduled_rate(NULL, 8, now, options));
        test_assert_element("rate", &got, 0, want[step], 1e-14); /* a few roundings of 8 */
    }
}

#define RATES(...) (const double[]){ __VA_ARGS__ }, RF_COUNT_OF(double, __VA_ARGS__)
#define SCHEDULE(...) RF_OPTIONS(rf_rate_options, __VA_ARGS__)

START_TEST(schedules_give_their_rates)
{
    assert_rates(NULL, RATES(8, 8));
    assert_rates(SCHEDULE(.warmup_steps = 4), RATES(2, 4, 6, 8, 8));
    assert_rates(SCHEDULE(.warmup_steps = 2, .decay = RF_DECAY_STEP, .decay_rate = 0.25,
                          .boundaries = (const int64_t[]){ 3, 5 }, .n_boundaries = 2),
                 RATES(4, 8, 8, 2, 2, 0.5, 0.5));
    assert_rates(SCHEDULE(.decay = RF_DECAY_EXPONENTIAL, .decay_rate = 0.25, .decay_steps = 2),
                 RATES(8, 4, 2, 1, 0.5));
    assert_rates(SCHEDULE(.warmup_steps = 1, .decay = RF_DECAY_EXPONENTIAL, .decay_rate = 0.25,
                          .decay_steps = 2, .staircase = true),
                 RATES(8, 8, 8, 2, 2, 0.5));
    assert_rates(SCHEDULE(.decay = RF_DECAY_COSINE, .decay_steps = 3), RATES(8, 6, 2, 0, 0));
    assert_rates(
        SCHEDULE(.warmup_steps = 2, .decay = RF_DECAY_COSINE, .decay_steps = 3, .alpha = 0.5),
        RATES(4, 8, 8, 7, 5, 4, 4));

    rf_value step = rf_global_step(NULL);
    ASSERT_REFUSED(rf_scheduled_rate(NULL, 1, step, SCHEDULE(.decay = RF_DECAY_COSINE)),
                   RF_ERR_ARGUMENT, "decay_steps is 0");
    ASSERT_REFUSED(
        rf_scheduled_rate(NULL, 1, step, SCHEDULE(.decay = RF_DECAY_STEP, .decay_rate = 0.5)),
        RF_ERR_ARGUMENT, "needs boundaries");
    ASSERT_REFUSED(rf_scheduled_rate(NULL, 1, TEST_VECTOR(RF_INT64, 1, 2), NULL), RF_ERR_ARGUMENT,
                   "int64 [2], expected a real scalar");
}
END_TEST

START_TEST(an_update_takes_the_rate_of_the_step_that_it_ends)
{
    rf_value w = rf_variable(NULL, "w", rf_scalar(NULL, RF_FLOAT32, 0));
    rf_value step = rf_global_step(NULL);
    rf_optimizer *optimizer = rf_optimizer_create(NULL, "sgd", 0);
    rf_optimizer_set_rate(optimizer, rf_scheduled_rate(NULL, 8, step, SCHEDULE(.warmup_steps = 4)));
    rf_value train = rf_optimizer_minimize(optimizer, rf_negative(NULL, w), step);
    rf_value initialize = rf_global_variables_initializer(NULL);
    rf_session *session = NULL;
    ASSERT_OK(rf_session_create(NULL, NULL, &session));
    ASSERT_OK(rf_session_eval(session, initialize, NULL));
    const double sums[] = { 2, 6, 12, 20, 28 };
    for (int i = 0; i < LENGTH(sums); i++) {
        rf_tensor got[2];
        ASSERT_OK(rf_session_run(session, RF_NO_FEEDS, RF_LIST(train, w), got));
        test_assert_element("w", &got[1], 0, sums[i], 0);
    }
    rf_session_destroy(session);
}
END_TEST

#define SERVERS 3

/* The schedule is built after the gradients, where it could hold up the most. */
static rf_plan plan_of_step(const rf_rate_options *schedule)
{
    rf_graph *g = NULL;
    ASSERT_OK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value h = rf_random_normal(g, RF_FLOAT32, RF_SHAPE(8, 256), 0, 1, 1), w[2], gradients[2];
    for (int i = 0; i < 2; i++) {
        w[i] = rf_get_variable(g, i ? "w1" : "w0", RF_FLOAT32, RF_SHAPE(256, 256),
                               rf_init_constant(1));
        h = rf_matmul(g, h, w[i]);
    }
    ASSERT_OK(rf_gradients(g, h, w, 2, gradients));
    rf_value step = rf_global_step(g);
    rf_optimizer *optimizer = rf_optimizer_create(g, "momentum", 0.1);
    rf_optimizer_set_sync(optimizer, RF_NONE);
    if (schedule)
        rf_optimizer_set_rate(optimizer, rf_scheduled_rate(g, 0.1, step, schedule));

    rf_edge train;
    rf_plan plan;
    ASSERT_OK(rf_value_edge(rf_optimizer_apply(optimizer, w, gradients, 2, step), true, &train));
    ASSERT_OK(rf_plan_compile(g, &(rf_target){ .roles = { .workers = 2, .servers = SERVERS } },
                              &(rf_request){ .fetches = &train, .n_fetches = 1 }, &plan));
    rf_graph_destroy(g);
    return plan;
}

static size_t bytes_sent(const rf_plan *plan)
{
    size_t bytes = 0;
    for (size_t part = 0; part < plan->parts.count; part++) {
        rf_node_list nodes = { plan->parts.at[part].graph->nodes.at,
                               plan->parts.at[part].graph->nodes.count };
        for (size_t id = 0; id < nodes.count; id++) {
            if (nodes.at[id]->def == &rf_op_send) {
                rf_tensor sent = rf_transfer_tensor(nodes.at[id]);
                bytes += rf_tensor_bytes(&sent);
            }
        }
    }
    return bytes;
}

START_TEST(a_schedule_costs_a_scalar_for_each_other_server_and_the_worker_nothing)
{
    rf_plan fixed = plan_of_step(NULL);
    rf_plan scheduled =
        plan_of_step(SCHEDULE(.warmup_steps = 2, .decay = RF_DECAY_COSINE, .decay_steps = 3));
    const rf_graph *before = fixed.parts.at[0].graph, *after = scheduled.parts.at[0].graph;
    ck_assert_uint_eq(after->nodes.count, before->nodes.count);
    for (size_t id = 0; id < before->nodes.count; id++)
        ck_assert_str_eq(after->nodes.at[id]->name, before->nodes.at[id]->name);
    ck_assert_uint_gt(bytes_sent(&scheduled), bytes_sent(&fixed));
    ck_assert_uint_le(bytes_sent(&scheduled),
                      bytes_sent(&fixed) + sizeof(double) + (SERVERS - 1) * sizeof(float));
    rf_plan_release(&fixed);
    rf_plan_release(&scheduled);
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_test(cases, schedules_give_their_rates);
    tcase_add_test(cases, an_update_takes_the_rate_of_the_step_that_it_ends);
    tcase_add_test(cases, a_schedule_costs_a_scalar_for_each_other_server_and_the_worker_nothing);
}
