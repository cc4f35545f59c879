/* Turns noise into a picture of rings by gradient descent, and shows that in TensorBoard:
 *
 *     build/examples/summaries && tensorboard --logdir logs
 *
 * Under `mpirun -n 3`, the picture lives on two servers, which also make its histogram. */
#include <math.h>
#include <rankflow.h>

#define SIDE 48
#define STEPS 200

static rf_value add_rings(rf_graph *g)
{
    static float rings[SIDE][SIDE];
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            rings[y][x] = cosf(hypotf((float)(2 * x - SIDE), (float)(2 * y - SIDE)) / 4);
    return rf_constant(g, rf_tensor_view(RF_FLOAT32, RF_SHAPE(SIDE, SIDE), rings));
}

static void learn(rf_cluster *cluster)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value picture =
        rf_get_variable(g, "picture", RF_FLOAT32, RF_SHAPE(SIDE, SIDE), rf_init_normal(0, 0.5, 1));
    rf_value loss = RF_NONE;
    RF_WITH (rf_scope_name(g, "fit")) {
        loss = rf_sum(g, rf_squared_difference(g, picture, add_rings(g)));
        rf_summary_scalar(g, "loss", loss); /* its tag is fit/loss */
    }
    rf_summary_histogram(g, "pixels", picture);
    rf_summary_image(g, "picture", rf_expand_dims(g, picture, 0), 1);
    rf_value summaries = rf_summary_merge_all(g);
    rf_value train = rf_optimizer_minimize(rf_optimizer_create(g, "sgd", 0.01), loss, RF_NONE);

    /* Each run of this program starts from step 1, so it replaces the one before. */
    rf_summary_writer *writer;
    RF_CHECK(rf_summary_writer_create(
        "logs/summaries", RF_OPTIONS(rf_summary_writer_options, .purge_step = 1), &writer));
    RF_CHECK(rf_summary_writer_add_graph(writer, g, cluster));

    rf_session *session;
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int step = 1; step <= STEPS; step++) {
        rf_value fetches[] = { train, summaries };
        rf_tensor results[2];
        bool is_logged = step % 10 == 0;
        RF_CHECK(rf_session_run(session, RF_NO_FEEDS, fetches, is_logged ? 2 : 1, results));
        if (is_logged)
            RF_CHECK(rf_summary_writer_add(writer, results[1], step));
    }
    puts("wrote logs/summaries; run `tensorboard --logdir logs`");

    rf_summary_writer_destroy(writer);
    rf_session_destroy(session);
    rf_graph_destroy(g);
}

int main(void)
{
    rf_cluster *cluster; /* one worker; any other ranks are servers */
    RF_CHECK(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .workers = 1), &cluster));
    if (rf_cluster_is_worker(cluster))
        learn(cluster);
    RF_CHECK(rf_cluster_close(cluster));
    return 0;
}
