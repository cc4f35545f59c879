/* The `linreg` workload, as tf_models.py has it: each step feeds one point and fetches the loss.
 *
 *   line_fit WARMUP SECONDS X Y X Y ...
 *
 * Under `mpirun -n 2`, the variables are on a server. Prints one JSON object. */
#include <rankflow.h>
#include <stdlib.h>

#include "base/clock.h"

#define POINTS 17
#define FIRST_POINT 3 /* among the arguments */

typedef struct {
    rf_session *session;
    rf_value x, y, loss, train;
    float xs[POINTS], ys[POINTS];
} line_fit;

/* Takes a step for each point, and returns their mean loss. */
static double run_epoch(const line_fit *fit)
{
    double total = 0;
    for (int i = 0; i < POINTS; i++) {
        rf_tensor x = rf_tensor_view(RF_FLOAT32, RF_SHAPE(1), &fit->xs[i]);
        rf_tensor y = rf_tensor_view(RF_FLOAT32, RF_SHAPE(1), &fit->ys[i]);
        rf_tensor fetched[2];
        RF_CHECK(rf_session_run(fit->session, RF_FEEDS({ fit->x, x }, { fit->y, y }),
                                RF_LIST(fit->loss, fit->train), fetched));
        total += rf_tensor_at(&fetched[0], 0);
    }
    return total / POINTS;
}

/* Returns the steps a second. */
static double run_for(const line_fit *fit, double seconds, double *last_loss)
{
    double start = rf_now(), elapsed = 0;
    int64_t steps = 0;
    do {
        *last_loss = run_epoch(fit);
        steps += POINTS;
        elapsed = rf_now() - start;
    } while (elapsed < seconds);
    return (double)steps / elapsed;
}

static void measure(rf_cluster *cluster, char **argv)
{
    line_fit fit;
    for (int i = 0; i < POINTS; i++) {
        fit.xs[i] = strtof(argv[FIRST_POINT + 2 * i], NULL);
        fit.ys[i] = strtof(argv[FIRST_POINT + 2 * i + 1], NULL);
    }

    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_scope_servers(g);
    fit.x = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(1));
    fit.y = rf_placeholder(g, "y", RF_FLOAT32, RF_SHAPE(1));
    rf_value w = rf_variable(g, "w", rf_scalar(g, RF_FLOAT32, 0));
    rf_value b = rf_variable(g, "b", rf_scalar(g, RF_FLOAT32, 0));
    rf_value error = rf_subtract(g, rf_add(g, rf_multiply(g, w, fit.x), b), fit.y);
    fit.loss = rf_sum(g, rf_square(g, error));
    fit.train = rf_optimizer_minimize(rf_optimizer_create(g, "sgd", 0.01), fit.loss, RF_NONE);
    RF_CHECK(
        rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &fit.session));
    RF_CHECK(rf_session_eval(fit.session, rf_global_variables_initializer(g), NULL));

    double first_loss = run_epoch(&fit), loss = 0;
    run_for(&fit, strtod(argv[1], NULL), &loss);
    double rate = run_for(&fit, strtod(argv[2], NULL), &loss);
    printf("{\"examples_per_s\": %.1f, \"first_loss\": %.5f, \"final_loss\": %.5f}\n", rate,
           first_loss, loss);

    rf_session_destroy(fit.session);
    rf_graph_destroy(g);
}

int main(int argc, char **argv)
{
    if (argc != FIRST_POINT + 2 * POINTS) {
        fprintf(stderr, "usage: line_fit WARMUP SECONDS, then X Y for each of %d points\n", POINTS);
        return 2;
    }
    rf_cluster *cluster; /* one worker; any other ranks are servers */
    RF_CHECK(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .workers = 1), &cluster));
    if (rf_cluster_is_worker(cluster))
        measure(cluster, argv);
    RF_CHECK(rf_cluster_close(cluster));
    return 0;
}
