/* Fits a line to 17 points by stochastic gradient descent, and draws the result.
 *
 * Under `mpirun -n 2`, W and b live on a parameter server and the result is the same. */
#include <rankflow.h>

#define N 17

static const float xs[N] = { 3.3F,   4.4F,   5.5F,    6.71F,  6.93F,  4.168F, 9.779F, 6.182F, 7.59F,
                             2.167F, 7.042F, 10.791F, 5.313F, 7.997F, 5.654F, 9.27F,  3.1F };
static const float ys[N] = { 1.7F,   2.76F,  2.09F,  3.19F, 1.694F, 1.573F, 3.366F, 2.596F, 2.53F,
                             1.221F, 2.827F, 3.465F, 1.65F, 2.904F, 2.42F,  2.94F,  1.3F };

static rf_status draw(const char *path, double w, double b)
{
    FILE *svg = fopen(path, "w");
    if (!svg)
        return rf_error(RF_ERR_IO, "cannot write %s", path);
    fputs("<svg xmlns='http://www.w3.org/2000/svg' width='720' viewBox='0 -4 12 4'>\n", svg);
    for (int i = 0; i < N; i++)
        fprintf(svg, "<circle cx='%g' cy='%g' r='0.07' fill='crimson'/>\n", xs[i], -ys[i]);
    fprintf(svg, "<path d='M0 %g L12 %g' stroke='navy' stroke-width='0.03'/>\n</svg>\n", -b,
            -(12 * w + b));
    return fclose(svg) == 0 ? RF_OK : rf_error(RF_ERR_IO, "cannot write %s", path);
}

static void fit(rf_cluster *cluster)
{
    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_scope_servers(g);
    rf_value x = rf_placeholder(g, "x", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN));
    rf_value y = rf_placeholder(g, "y", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN));
    rf_value w = rf_variable(g, "W", rf_scalar(g, RF_FLOAT32, 0));
    rf_value b = rf_variable(g, "b", rf_scalar(g, RF_FLOAT32, 0));
    rf_value prediction = rf_add(g, rf_multiply(g, w, x), b);
    rf_value cost = rf_scale(g, rf_sum(g, rf_squared_difference(g, prediction, y)), 1.0 / (2 * N));
    rf_value train = rf_optimizer_minimize(rf_optimizer_create(g, "sgd", 0.01), cost, RF_NONE);

    rf_session *session;
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int step = 0; step < 2000 * N; step++) {
        rf_tensor one_x = rf_tensor_view(RF_FLOAT32, RF_SHAPE(1), &xs[step % N]);
        rf_tensor one_y = rf_tensor_view(RF_FLOAT32, RF_SHAPE(1), &ys[step % N]);
        RF_CHECK(
            rf_session_run(session, RF_FEEDS({ x, one_x }, { y, one_y }), RF_LIST(train), NULL));
    }

    rf_tensor all_x = rf_tensor_view(RF_FLOAT32, RF_SHAPE(N), xs);
    rf_tensor all_y = rf_tensor_view(RF_FLOAT32, RF_SHAPE(N), ys);
    rf_tensor got[3];
    RF_CHECK(
        rf_session_run(session, RF_FEEDS({ x, all_x }, { y, all_y }), RF_LIST(cost, w, b), got));
    double slope = rf_tensor_at(&got[1], 0), intercept = rf_tensor_at(&got[2], 0);
    printf("cost = %.6f, W = %.6f, b = %.6f\n", rf_tensor_at(&got[0], 0), slope, intercept);
    RF_CHECK(draw("line_fit.svg", slope, intercept));
    puts("wrote line_fit.svg");

    rf_session_destroy(session);
    rf_graph_destroy(g);
}

int main(void)
{
    rf_cluster *cluster; /* one worker; any other ranks are servers */
    RF_CHECK(rf_cluster_open(RF_OPTIONS(rf_cluster_options, .workers = 1), &cluster));
    if (rf_cluster_is_worker(cluster))
        fit(cluster);
    RF_CHECK(rf_cluster_close(cluster));
    return 0;
}
