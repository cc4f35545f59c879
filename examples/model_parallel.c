/* Trains one network whose layers are on different ranks, and checks it against the same graph on
 * one rank. Rank 0 drives; the others only serve.
 *
 *     mpirun -n 3 build/examples/model_parallel */
#include <rankflow.h>

#define LAYERS 3
#define STEPS 200

static rf_value dense(rf_graph *g, rf_value x, int64_t units)
{
    rf_shape shape = RF_SHAPE(rf_value_shape(x).dims[1], units);
    rf_value kernel = rf_get_variable(g, "kernel", RF_FLOAT32, shape, rf_init_glorot_uniform(1));
    rf_value bias = rf_get_variable(g, "bias", RF_FLOAT32, RF_SHAPE(units), rf_init_constant(0));
    return rf_bias_add(g, rf_matmul(g, x, kernel), bias);
}

/* Learns y = sin(x), with layer i on worker i % ranks. Returns the last loss. */
static double train(rf_cluster *cluster)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_value x = rf_reshape(g, rf_linspace(g, RF_FLOAT32, -3, 3, 64), RF_SHAPE(64, 1));
    rf_value h = x;
    for (int i = 0; i < LAYERS; i++) {
        char name[32], device[48];
        snprintf(name, sizeof name, "layer%d", i);
        snprintf(device, sizeof device, "/job:worker/task:%d", i % rf_cluster_workers(cluster));
        RF_WITH (rf_scope_device(g, device))
            RF_WITH (rf_scope_variables(g, name, RF_CREATE))
                h = i + 1 < LAYERS ? rf_tanh(g, dense(g, h, 32)) : dense(g, h, 1);
    }
    rf_value loss = rf_mean(g, rf_squared_difference(g, h, rf_sin(g, x)));
    rf_value step = rf_optimizer_minimize(rf_optimizer_create(g, "adam", 0.01), loss, RF_NONE);

    rf_session *session;
    rf_tensor got[2];
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int i = 0; i < STEPS; i++)
        RF_CHECK(rf_session_run(session, RF_NO_FEEDS, RF_LIST(loss, step), got));
    double last = rf_tensor_at(&got[0], 0);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return last;
}

int main(void)
{
    rf_cluster *cluster;
    RF_CHECK(rf_cluster_open(NULL, &cluster));
    bool agree = true;
    if (rf_cluster_rank(cluster) == 0) {
        double spread = train(cluster), alone = train(NULL);
        agree = spread == alone && spread < 0.01;
        printf("loss on %d ranks: %.9g\nloss on one:     %.9g\n%s\n", rf_cluster_workers(cluster),
               spread, alone, agree ? "the same bits" : "MISMATCH");
    }
    RF_CHECK(rf_cluster_close(cluster));
    return !agree;
}
