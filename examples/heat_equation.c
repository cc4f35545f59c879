/* Diffuses heat over a plate whose edges are held at zero. Each rank has a strip of rows, and the
 * halo exchange is nothing but the graph's edges between them.
 *
 *     mpirun -n 4 build/examples/heat_equation */
#include <math.h>
#include <rankflow.h>

#define N 48 /* rows and columns */
#define STEPS 500
#define RATE 0.2
#define ANGLE (3.14159265358979323846 / (N + 1))

static rf_graph *on_strip(rf_graph *g, int strip)
{
    char device[48];
    snprintf(device, sizeof device, "/job:worker/task:%d", strip);
    return rf_scope_device(g, device);
}

/* One row of a strip, cut out where the strip lives, so that only the row travels. */
static rf_value halo(rf_graph *g, const rf_value *u, int strips, int strip, bool last)
{
    if (strip < 0 || strip == strips)
        return rf_zeros(g, RF_FLOAT64, RF_SHAPE(1, N));
    int64_t row = last ? rf_value_shape(u[strip]).dims[0] - 1 : 0;
    rf_value edge = RF_NONE;
    RF_WITH (rf_scope_colocate(g, u[strip]))
        edge = rf_slice(g, u[strip], RF_INTS(row, 0), RF_INTS(1, N));
    return edge;
}

static rf_value diffuse(rf_graph *g, const rf_value *u, int strips, int strip)
{
    rf_value above = halo(g, u, strips, strip - 1, true);
    rf_value below = halo(g, u, strips, strip + 1, false);
    rf_value tall = rf_concat(g, RF_LIST(above, u[strip], below), 0);
    rf_value padded = rf_pad(g, tall, RF_INTS(0, 1), RF_INTS(0, 1));
    rf_ints size = RF_INTS(rf_value_shape(u[strip]).dims[0], N);
    rf_value north = rf_slice(g, padded, RF_INTS(0, 1), size);
    rf_value south = rf_slice(g, padded, RF_INTS(2, 1), size);
    rf_value west = rf_slice(g, padded, RF_INTS(1, 0), size);
    rf_value east = rf_slice(g, padded, RF_INTS(1, 2), size);
    rf_value inflow = rf_scale(g, rf_add_n(g, RF_LIST(north, south, west, east)), RATE);
    return rf_add(g, inflow, rf_scale(g, u[strip], 1 - 4 * RATE));
}

static rf_value sine(rf_graph *g, int first, int end)
{
    return rf_sin(g, rf_scale(g, rf_range(g, RF_FLOAT64, first + 1, end + 1, 1), ANGLE));
}

/* Starts from sin(x) sin(y), which keeps its shape as it decays. Returns the largest error. */
static double solve(rf_cluster *cluster, int strips)
{
    rf_graph *g;
    rf_value u[N], next[N];
    RF_CHECK(rf_graph_create(&g));
    for (int i = 0; i < strips; i++) {
        RF_WITH (on_strip(g, i)) {
            rf_value column = rf_expand_dims(g, sine(g, i * N / strips, (i + 1) * N / strips), 1);
            u[i] = rf_variable(g, "u", rf_multiply(g, column, sine(g, 0, N)));
        }
    }
    for (int i = 0; i < strips; i++)
        RF_WITH (on_strip(g, i))
            next[i] = diffuse(g, u, strips, i);
    for (int i = 0; i < strips; i++) /* built after all the reads, so they see the old values */
        next[i] = rf_assign(g, u[i], next[i]);
    rf_value step = rf_group(g, next, (size_t)strips);

    rf_session *session;
    rf_tensor plate;
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    for (int i = 0; i < STEPS; i++)
        RF_CHECK(rf_session_eval(session, step, NULL));
    RF_CHECK(rf_session_eval(session, rf_concat(g, u, (size_t)strips, 0), &plate));

    double decay = pow(1 - 4 * RATE * (1 - cos(ANGLE)), STEPS), error = 0;
    for (int row = 0; row < N; row++) {
        for (int column = 0; column < N; column++) {
            double exact = decay * sin((row + 1) * ANGLE) * sin((column + 1) * ANGLE);
            double off = fabs(rf_tensor_at(&plate, row * N + column) - exact);
            error = off > error || isnan(off) ? off : error;
        }
    }
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return error;
}

int main(void)
{
    rf_cluster *cluster;
    RF_CHECK(rf_cluster_open(NULL, &cluster));
    double error = 0;
    if (rf_cluster_rank(cluster) == 0) {
        int strips = rf_cluster_workers(cluster) < N ? rf_cluster_workers(cluster) : N;
        error = solve(cluster, strips);
        printf("%d steps on %d strips: within %.1e of the closed form\n", STEPS, strips, error);
    }
    RF_CHECK(rf_cluster_close(cluster));
    return !(error < 1e-12);
}
