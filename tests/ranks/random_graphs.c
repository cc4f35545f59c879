/* Random graphs, with their nodes placed at random, give the same bits as on one rank. All workers
 * do this at once, so each also serves the others. RANKFLOW_GRAPHS sets the number of graphs.
 *
 * In a cluster with GPUs, nodes go to those too, and the one rank still has none. */
#include <stdlib.h>

#include "runtime/rank/engine.h"
#include "support/numbers.h"
#include "support/ranks.h"

#define NODES 60
#define RUNS 3

typedef struct {
    rf_graph *g;
    rf_cluster *cluster; /* NULL: nothing is placed */
    int gpus; /* of each worker. Functions that a GPU rounds otherwise are then avoided. */
    uint64_t random, placing;
    rf_shape shape; /* of all values */
    rf_value values[NODES + 8], variables[NODES], writes[NODES];
    int n_values, n_variables, n_writes;
    rf_value feed, fetches[8];
} generator;

static int below(generator *gen, int bound)
{
    return test_random_below(&gen->random, bound);
}

static rf_value any_value(generator *gen)
{
    int recent = gen->n_values < 6 ? gen->n_values : 6;
    return below(gen, 2) ? gen->values[gen->n_values - 1 - below(gen, recent)]
                         : gen->values[below(gen, gen->n_values)];
}

static rf_graph *anywhere(generator *gen)
{
    int workers = rf_cluster_workers(gen->cluster), servers = rf_cluster_servers(gen->cluster);
    int choice = test_random_below(&gen->placing, 5), length = 0;
    char device[64] = "";
    if (!gen->cluster)
        return rf_scope_device(gen->g, device);
    if (choice == 1)
        length = sprintf(device, "/job:ps"); /* which cuts a variable into shards */
    if (choice == 2)
        length = sprintf(device, "/job:ps/task:%d",
                         test_random_below(&gen->placing, servers ? servers : workers));
    if (choice > 2)
        length = sprintf(device, "/job:worker/task:%d", test_random_below(&gen->placing, workers));
    int unit = gen->gpus ? test_random_below(&gen->placing, 4) : -1;
    if (unit == 0)
        sprintf(device + length, "/cpu:0");
    if (unit == 1 && !(servers && (choice == 1 || choice == 2)))
        sprintf(device + length, "/gpu:%d", gen->gpus - 1);
    return rf_scope_device(gen->g, device);
}

static rf_value squash(const generator *gen, rf_value x)
{
    rf_graph *g = gen->g;
    if (!gen->gpus)
        return rf_tanh(g, x);
    return rf_divide(g, x, rf_add(g, rf_abs(g, x), rf_scalar(g, RF_FLOAT32, 1)));
}

/* For sums, which a GPU takes in another order. */
static rf_graph *on_host(const generator *gen)
{
    return rf_scope_device(gen->g, gen->gpus ? "/cpu:0" : "");
}

/* Swaps the open device scope for another. */
static void move_on(generator *gen)
{
    rf_scope_end(gen->g);
    anywhere(gen);
}

static rf_value new_variable(generator *gen)
{
    char name[16];
    snprintf(name, sizeof name, "v%d", gen->n_variables);
    rf_initializer start = below(gen, 2) ? rf_init_truncated_normal(0, 1, RF_NO_SEED)
                                         : rf_init_uniform(-1, 1, RF_NO_SEED);
    return gen->variables[gen->n_variables++] =
               rf_get_variable(gen->g, name, RF_FLOAT32, gen->shape, start);
}

static rf_value new_write(generator *gen, rf_value x)
{
    rf_graph *g = gen->g;
    rf_value variable = gen->variables[below(gen, gen->n_variables)];
    if (below(gen, 3) == 0)
        RF_WITH (rf_scope_colocate(g, variable))
            x = rf_scale(g, squash(gen, x), 0.5);
    rf_value write = below(gen, 2) ? rf_assign(g, variable, x) : rf_assign_sub(g, variable, x);
    return gen->writes[gen->n_writes++] = write;
}

/* Sends a tensor of any dtype between tasks. */
static rf_value round_trip(generator *gen, rf_value x)
{
    rf_graph *g = gen->g;
    rf_value there = rf_cast(g, rf_scale(g, rf_abs(g, squash(gen, x)), 100),
                             test_dtypes[below(gen, TEST_DTYPES)]);
    move_on(gen);
    return rf_scale(g, rf_cast(g, there, RF_FLOAT32), 0.01);
}

static rf_value dense(generator *gen, rf_value x, rf_value y)
{
    rf_graph *g = gen->g;
    rf_value square = rf_scale(g, rf_matmul_transposed(g, y, y, true, false), 1e-3);
    rf_value bias = rf_reduce_sum(g, square, RF_INTS(0), false);
    return squash(gen, rf_relu(g, rf_bias_add(g, rf_matmul(g, x, square), bias)));
}

static rf_value new_node(generator *gen)
{
    rf_graph *g = gen->g;
    rf_value x = any_value(gen), y = any_value(gen);
    switch (below(gen, 12)) {
    case 0:
        return new_variable(gen);
    case 1:
    case 2:
        return new_write(gen, x);
    case 3:
        return gen->variables[below(gen, gen->n_variables)];
    case 4:
        return round_trip(gen, x);
    case 5:
        RF_WITH (on_host(gen))
            x = dense(gen, x, y);
        return x;
    case 6:
        return (gen->gpus ? rf_random_uniform : rf_random_normal)(g, RF_FLOAT32, gen->shape, 0, 1,
                                                                  RF_NO_SEED);
    case 7:
        y = rf_shape_of(g, y);
        move_on(gen);
        return rf_reshape_to(g, x, y);
    case 8:
        return rf_identity(g, NULL, x);
    case 9:
        RF_WITH (on_host(gen))
            y = rf_sum(g, rf_scale(g, y, 1e-4));
        return rf_subtract(g, x, y);
    default:
        return squash(gen, rf_add(g, x, y));
    }
}

static void generate(generator *gen, int seed, rf_cluster *cluster, int gpus)
{
    static const int64_t rows[] = {
        0, 1, 3, 100, 777, 777, 9001
    }; /* the last has several chunks */
    *gen = (generator){
        .cluster = cluster, .gpus = gpus, .random = (uint64_t)seed, .placing = ~(uint64_t)seed
    };
    gen->shape = RF_SHAPE(0, 17);
    gen->shape.dims[0] = rows[below(gen, LENGTH(rows))];
    ASSERT_OK(rf_graph_create(&gen->g));
    rf_graph *g = gen->g;
    rf_graph_set_seed(g, seed);
    char scope[32];
    snprintf(scope, sizeof scope, "graph%d", seed); /* a cluster's variables are shared by name */
    rf_scope_variables(g, scope, RF_CREATE);

    gen->values[0] = gen->feed = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN, 17));
    RF_WITH (anywhere(gen))
        gen->values[1] = new_variable(gen);
    for (gen->n_values = 2; gen->n_values < NODES; gen->n_values++) {
        rf_value first = any_value(gen);
        RF_WITH (rf_scope_after(g, &first, below(gen, 5) == 0))
            RF_WITH (anywhere(gen))
                gen->values[gen->n_values] = new_node(gen);
    }
    for (int i = 0; i < LENGTH(gen->fetches); i++)
        gen->fetches[i] = any_value(gen);
    gen->fetches[0] = rf_group(g, gen->writes, (size_t)below(gen, gen->n_writes + 1));
}

static void compare_runs(int seed, rf_cluster *cluster)
{
    generator gens[2];
    rf_session *sessions[2];
    for (int i = 0; i < 2; i++) {
        generate(&gens[i], seed, i ? cluster : NULL, rf_cluster_engine(cluster)->gpus.each);
        sessions[i] = test_open_session(gens[i].g, gens[i].cluster);
        ASSERT_OK(rf_session_eval(sessions[i], rf_global_variables_initializer(gens[i].g), NULL));
    }
    for (int run = 0; run < RUNS; run++) {
        rf_tensor feed = test_draw(RF_FLOAT32, gens[0].shape, &gens[0].random);
        rf_tensor got[2][LENGTH(gens[0].fetches)];
        for (int i = 0; i < 2; i++)
            ASSERT_OK(rf_session_run(sessions[i], RF_FEEDS({ gens[i].feed, feed }), gens[i].fetches,
                                     LENGTH(got[i]), got[i]));
        for (int f = 1; f < LENGTH(got[0]); f++)
            ck_assert_msg(rf_shape_equal(got[0][f].shape, got[1][f].shape) &&
                              !memcmp(got[0][f].data, got[1][f].data, rf_tensor_bytes(&got[0][f])),
                          "seed %d, run %d: %s differs", seed, run,
                          rf_value_name(gens[0].fetches[f]));
    }
    for (int i = 0; i < 2; i++) {
        rf_session_destroy(sessions[i]);
        rf_graph_destroy(gens[i].g);
    }
}

START_TEST(placement_changes_no_bit)
{
    const char *setting = getenv("RANKFLOW_GRAPHS");
    int graphs = setting ? (int)strtol(setting, NULL, 10) : 10;
    rf_cluster *cluster = test_open_cluster(_i ? test_size / 2 : 0);
    for (int i = 0; i < graphs && rf_cluster_is_worker(cluster); i++)
        compare_runs(((i * 2 + _i) * 8 + test_size) * 8 + test_rank, cluster);
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_mpi(cases);
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, placement_changes_no_bit, 0, 2);
}
