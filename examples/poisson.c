/* Solves -(u_xx + u_yy) = f on the unit square, with u = 0 on its edges, by conjugate gradients.
 * Each worker builds the same graph for its own strip of rows. An iteration takes one all-gather,
 * of the strips' edges, and two sums of scalars.
 *
 *     mpirun -n 4 build/examples/poisson */
#include <math.h>
#include <rankflow.h>

#define N 48 /* inner points along each side */
#define H (1.0 / (N + 1))
#define TOLERANCE 1e-10 /* of the residual's norm, relative to f's */
#define MOST_ITERATIONS 1000

typedef struct {
    rf_graph *g;
    int worker, workers;
    int first, rows;
} strip;

/* The solution is u = shape(x) shape(y), so f = bend(x) shape(y) + shape(x) bend(y). */
static double shape(double x)
{
    return x * (1 - x) * exp(x);
}

static double bend(double x)
{
    return x * (x + 3) * exp(x);
}

static double exact(double x, double y)
{
    return shape(x) * shape(y);
}

static double source(double x, double y)
{
    return bend(x) * shape(y) + shape(x) * bend(y);
}

static rf_value sample(strip s, double (*function)(double, double))
{
    static double values[N][N];
    for (int i = 0; i < s.rows; i++)
        for (int j = 0; j < N; j++)
            values[i][j] = function((s.first + i + 1) * H, (j + 1) * H);
    return rf_constant(s.g, rf_tensor_view(RF_FLOAT64, RF_SHAPE(s.rows, N), values));
}

static rf_value row(strip s, rf_value x, int index)
{
    return rf_slice(s.g, x, RF_INTS(index, 0), RF_INTS(1, N));
}

/* The five-point stencil for -(u_xx + u_yy). */
static rf_value apply_operator(strip s, rf_value u)
{
    rf_graph *g = s.g;
    rf_value top = row(s, u, 0), bottom = row(s, u, s.rows - 1);
    rf_value edges = rf_replica_all_gather(g, rf_concat(g, RF_LIST(top, bottom), 0), s.workers);
    edges = rf_pad(g, edges, RF_INTS(1, 0), RF_INTS(1, 0)); /* with the square's own */
    rf_value above = row(s, edges, 2 * s.worker), below = row(s, edges, 2 * s.worker + 3);
    rf_value tall = rf_concat(g, RF_LIST(above, u, below), 0);
    rf_value padded = rf_pad(g, tall, RF_INTS(0, 1), RF_INTS(0, 1));
    rf_ints size = RF_INTS(s.rows, N);
    rf_value north = rf_slice(g, padded, RF_INTS(0, 1), size);
    rf_value south = rf_slice(g, padded, RF_INTS(2, 1), size);
    rf_value west = rf_slice(g, padded, RF_INTS(1, 0), size);
    rf_value east = rf_slice(g, padded, RF_INTS(1, 2), size);
    rf_value around = rf_add_n(g, RF_LIST(north, south, west, east));
    return rf_scale(g, rf_subtract(g, rf_scale(g, u, 4), around), 1 / (H * H));
}

static rf_value dot(strip s, rf_value a, rf_value b)
{
    return rf_replica_sum(s.g, rf_sum(s.g, rf_multiply(s.g, a, b)));
}

/* Returns the largest error on the whole square. */
static double solve(rf_cluster *cluster, strip s, int *iterations)
{
    RF_CHECK(rf_graph_create(&s.g));
    rf_graph *g = s.g;
    rf_value f = sample(s, source);
    rf_value u = rf_variable(g, "u", rf_zeros_like(g, f));
    rf_value r = rf_variable(g, "residual", f), p = rf_variable(g, "direction", f);
    rf_value rr = rf_variable(g, "squared_norm", dot(s, f, f));

    rf_value ap = apply_operator(s, p);
    rf_value alpha = rf_divide(g, rr, dot(s, p, ap));
    rf_value next_u = rf_add(g, u, rf_multiply(g, alpha, p));
    rf_value next_r = rf_subtract(g, r, rf_multiply(g, alpha, ap));
    rf_value next_rr = dot(s, next_r, next_r);
    rf_value next_p = rf_add(g, next_r, rf_multiply(g, rf_divide(g, next_rr, rr), p));
    rf_value step[4];
    step[0] = rf_assign(g, rr, next_rr);
    step[1] = rf_assign(g, u, next_u);
    step[2] = rf_assign(g, r, next_r);
    step[3] = rf_assign(g, p, next_p);

    rf_value off = rf_abs(g, rf_subtract(g, u, sample(s, exact)));
    rf_value errors =
        rf_replica_all_gather(g, rf_reduce_max(g, off, RF_ALL_AXES, false), s.workers);
    rf_value error = rf_reduce_max(g, errors, RF_ALL_AXES, false);

    rf_session *session;
    rf_tensor got[4];
    RF_CHECK(rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &session));
    RF_CHECK(rf_session_eval(session, rf_global_variables_initializer(g), NULL));
    RF_CHECK(rf_session_eval(session, rr, got));
    /* All workers get the same bits of each sum, so they stop together. */
    double goal = TOLERANCE * TOLERANCE * rf_tensor_at(got, 0);
    for (*iterations = 0; *iterations < MOST_ITERATIONS && rf_tensor_at(got, 0) > goal;
         ++*iterations)
        RF_CHECK(rf_session_run(session, RF_NO_FEEDS, step, 4, got));
    RF_CHECK(rf_session_eval(session, error, got));
    double largest = rf_tensor_at(got, 0);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return largest;
}

int main(void)
{
    rf_cluster *cluster;
    RF_CHECK(rf_cluster_open(NULL, &cluster));
    strip s = { .worker = rf_cluster_rank(cluster), .workers = rf_cluster_workers(cluster) };
    if (s.workers > N)
        RF_CHECK(rf_error(RF_ERR_ARGUMENT, "%d rows cannot go to %d workers", N, s.workers));
    s.first = s.worker * N / s.workers;
    s.rows = (s.worker + 1) * N / s.workers - s.first;
    int iterations;
    double error = solve(cluster, s, &iterations);
    if (s.worker == 0)
        printf("%d iterations on %d strips: within %.3e of the closed form\n", iterations,
               s.workers, error);
    RF_CHECK(rf_cluster_close(cluster));
    return !(error < 0.2 * H * H); /* the stencil's own error is of the order of H^2 */
}
