/* Random training steps give the same bits on servers as on one rank. Their layers share weights,
 * and the run writes and fetches those, so that pieces, mirrors, mapped shards and bfloat16 all
 * meet. Only the last worker counts: any other has a weight of 0, and writes that change nothing.
 * On one of several hosts, such a worker fetches the weights for it. RANKFLOW_GRAPHS sets the
 * number of graphs. */
#include <stdlib.h>

#include "support/numbers.h"
#include "support/ranks.h"

#define WIDTH 139 /* large enough to be mirrored and mapped, with shards that end within pages */
#define BATCH 5
#define VARIABLES 3
#define NODES 14
#define RUNS 7

typedef struct {
    rf_graph *g;
    uint64_t random;
    int workers;
    bool counts;
    rf_value variables[VARIABLES], values[NODES], writes[NODES + 1];
    int n_values, n_writes;
    rf_value feed, ids, step;
} generator;

static int below(generator *gen, int bound)
{
    return test_random_below(&gen->random, bound);
}

static rf_value any_variable(generator *gen)
{
    return gen->variables[below(gen, VARIABLES)];
}

static void add_variables(generator *gen)
{
    for (int i = 0; i < VARIABLES; i++) {
        const char name[] = { (char)('a' + i), 0 };
        bool is_table = below(gen, 4) == 0;
        gen->variables[i] = (is_table ? rf_embedding_table : rf_get_variable)(
            gen->g, name, RF_FLOAT32, RF_SHAPE(WIDTH, WIDTH), rf_init_uniform(-0.1, 0.1, i + 1));
    }
}

static rf_value new_node(generator *gen)
{
    rf_graph *g = gen->g;
    rf_value x = gen->values[gen->n_values - 1], y = gen->values[below(gen, gen->n_values)];
    rf_value w = any_variable(gen);
    switch (below(gen, 12)) {
    case 0:
        return rf_add(g, x, rf_gather(g, w, gen->ids, 0));
    case 1:
        gen->writes[gen->n_writes++] = rf_assign_sub(
            g, w, rf_scale(g, rf_matmul_transposed(g, x, y, true, false), gen->counts * 1e-2));
        return x;
    case 2:
    case 3:
    case 4:
        return rf_tanh(g, rf_matmul_transposed(g, x, w, false, below(gen, 2)));
    default:
        return rf_tanh(g, rf_add(g, x, y));
    }
}

static void add_step(generator *gen)
{
    rf_graph *g = gen->g;
    rf_value last = rf_matmul(g, gen->values[NODES - 1], any_variable(gen)), gradients[VARIABLES];
    ASSERT_OK(rf_gradients(g, rf_sum(g, rf_tanh(g, last)), gen->variables, VARIABLES, gradients));
    if (below(gen, 4) == 0)
        gradients[below(gen, VARIABLES)] = any_variable(gen);
    rf_optimizer *optimizer = rf_optimizer_create(g, below(gen, 2) ? "sgd" : "adam", 0.01);
    if (below(gen, 4) || gen->workers > 1)
        rf_optimizer_set_sync(optimizer, rf_scalar(g, RF_FLOAT64, gen->counts * BATCH));
    if (below(gen, 2))
        rf_optimizer_set_wire_dtype(optimizer, "bfloat16");
    gen->writes[gen->n_writes] =
        rf_optimizer_apply(optimizer, gen->variables, gradients, VARIABLES, RF_NONE);
    gen->step = rf_group(g, gen->writes, (size_t)gen->n_writes + 1);
}

static void generate(generator *gen, int seed, int workers)
{
    *gen = (generator){ .random = (uint64_t)seed,
                        .workers = workers,
                        .counts = test_rank == workers - 1 };
    ASSERT_OK(rf_graph_create(&gen->g));
    rf_graph *g = gen->g;
    char scope[32];
    snprintf(scope, sizeof scope, "graph%d", seed); /* a cluster's variables are shared by name */
    rf_scope_variables(g, scope, RF_CREATE);
    rf_scope_servers(g);
    add_variables(gen);
    gen->ids = rf_range(g, RF_INT64, 3, 3 + 7 * BATCH, 7);
    gen->values[0] = gen->feed = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(BATCH, WIDTH));
    for (gen->n_values = 1; gen->n_values < NODES; gen->n_values++)
        RF_WITH (rf_scope_after(g, gen->writes, below(gen, 4) ? 0 : (size_t)gen->n_writes))
            gen->values[gen->n_values] = new_node(gen);
    add_step(gen);
}

/* Mostly the same plan, so that its mirrors are current, and now and then another. */
static rf_tensor run_step(generator *gen, rf_session *session, bool is_last)
{
    rf_tensor feed = test_draw(RF_FLOAT32, RF_SHAPE(BATCH, WIDTH), &gen->random), got[2];
    rf_value shown = below(gen, 4) && !is_last ? gen->values[NODES - 1] : any_variable(gen);
    ASSERT_OK(rf_session_run(session, RF_FEEDS({ gen->feed, feed }),
                             (rf_value[]){ gen->step, shown }, LENGTH(got), got));
    return got[1];
}

static void compare_steps(int seed, rf_cluster *cluster)
{
    generator gens[2];
    rf_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        generate(&gens[i], seed, rf_cluster_workers(cluster));
        ASSERT_OK(rf_session_create(gens[i].g,
                                    RF_OPTIONS(rf_session_options, .cluster = i ? cluster : NULL,
                                               .threads = 1, .device = getenv("RANKFLOW_TEST_GPU")),
                                    &sessions[i]));
        rf_value init = rf_global_variables_initializer(gens[i].g);
        if (!i || gens[i].counts)
            ASSERT_OK(rf_session_eval(sessions[i], init, NULL));
        test_eval(sessions[i], rf_replica_sum(gens[i].g, rf_scalar(gens[i].g, RF_INT32, 1)));
    }
    for (int run = 0; run < RUNS; run++) {
        rf_tensor want = run_step(&gens[0], sessions[0], run == RUNS - 1);
        rf_tensor got = run_step(&gens[1], sessions[1], run == RUNS - 1);
        ck_assert_msg(!gens[0].counts || !memcmp(got.data, want.data, rf_tensor_bytes(&want)),
                      "seed %d differs in run %d", seed, run);
    }
    for (int i = 0; i < 2; i++) {
        rf_session_destroy(sessions[i]);
        rf_graph_destroy(gens[i].g);
    }
}

START_TEST(servers_change_no_bit_of_a_step)
{
    const char *setting = getenv("RANKFLOW_GRAPHS");
    int graphs = setting ? (int)strtol(setting, NULL, 10) : 10;
    rf_cluster *cluster = test_open_cluster(test_size - _i);
    for (int i = 0; i < graphs && rf_cluster_is_worker(cluster); i++)
        compare_steps(i * 8 + test_size, cluster);
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, servers_change_no_bit_of_a_step, 1, 3); /* workers */
}
