/* One replica per worker, trained synchronously, each from its own input thread.
 *
 *     mpirun -n 4 build/examples/data_parallel */
#include <math.h>
#include <pthread.h>
#include <rankflow.h>

#define EXAMPLES 4000 /* per worker: all must take the same number of steps */

static rf_queue *queue;

/* Points on y = 3x - 1. */
static void *produce(void *cluster)
{
    for (int i = 0; i < EXAMPLES; i++) {
        float x = (float)sin(i + 0.1 * rf_cluster_rank(cluster)), y = 3 * x - 1;
        rf_tensor example[] = { rf_tensor_view(RF_FLOAT32, RF_SCALAR, &x),
                                rf_tensor_view(RF_FLOAT32, RF_SCALAR, &y) };
        RF_CHECK(rf_queue_push(queue, example, 2));
    }
    rf_queue_close(queue);
    return NULL;
}

int main(void)
{
    rf_cluster *cluster; /* every rank is a worker, and hosts a server too */
    RF_CHECK(rf_cluster_open(NULL, &cluster));
    bool is_chief = rf_cluster_rank(cluster) == 0;
    rf_queue_component parts[] = { { RF_FLOAT32, RF_SCALAR }, { RF_FLOAT32, RF_SCALAR } };
    RF_CHECK(rf_queue_create(
        parts, 2, RF_OPTIONS(rf_queue_options, .shuffle = true, .min_after_dequeue = 256), &queue));

    rf_graph *g;
    rf_value batch[2];
    RF_CHECK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_dequeue(g, queue, 32, batch, 2);
    rf_value w = rf_get_variable(g, "w", RF_FLOAT32, RF_SCALAR, rf_init_constant(0));
    rf_value b = rf_get_variable(g, "b", RF_FLOAT32, RF_SCALAR, rf_init_constant(0));
    rf_value prediction = rf_add(g, rf_multiply(g, w, batch[0]), b);
    rf_value loss = rf_mean(g, rf_squared_difference(g, prediction, batch[1]));
    rf_optimizer *optimizer = rf_optimizer_create(g, "sgd", 0.2);
    rf_optimizer_set_sync(optimizer, rf_size(g, batch[0])); /* leave this out for async */
    rf_value train = rf_optimizer_minimize(optimizer, loss, rf_global_step(g));
    rf_value initialize = rf_global_variables_initializer(g);
    rf_value barrier = rf_replica_sum(g, rf_scalar(g, RF_INT32, 0));

    rf_session *session;
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    if (is_chief)
        RF_CHECK(rf_session_eval(session, initialize, NULL));
    RF_CHECK(rf_session_eval(session, barrier, NULL));

    pthread_t producer;
    pthread_create(&producer, NULL, produce, cluster);
    rf_status status;
    while ((status = rf_session_eval(session, train, NULL)) == RF_OK)
        continue;
    RF_CHECK(status == RF_ERR_END ? RF_OK : status);
    pthread_join(producer, NULL);

    rf_tensor got[3];
    RF_CHECK(rf_session_run(session, RF_NO_FEEDS, RF_LIST(w, b, rf_global_step(g)), got));
    if (is_chief)
        printf("w = %.4f, b = %.4f after %g steps\n", rf_tensor_at(&got[0], 0),
               rf_tensor_at(&got[1], 0), rf_tensor_at(&got[2], 0));

    rf_session_destroy(session);
    rf_graph_destroy(g);
    rf_queue_destroy(queue);
    RF_CHECK(rf_cluster_close(cluster));
    return 0;
}
