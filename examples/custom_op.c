/* Adds the op MySoftplus(x) = log(1 + e^x), with its shape rule, kernel and gradient. */
#include <math.h>
#include <rankflow.h>

static rf_status shape_rule(const rf_tensor *in, rf_tensor *out, void *context)
{
    (void)context;
    if (in[0].dtype != RF_FLOAT64)
        return rf_error(RF_ERR_TYPE, "x is %s, expected float64", rf_dtype_name(in[0].dtype));
    out[0] = in[0];
    return RF_OK;
}

static rf_status kernel(const rf_tensor *in, const rf_tensor *out, void *context)
{
    (void)context;
    const double *x = in[0].data;
    double *y = out[0].data;
    for (int64_t i = 0, count = rf_shape_count(out[0].shape); i < count; i++)
        y[i] = fmax(x[i], 0) + log1p(exp(-fabs(x[i])));
    return RF_OK;
}

static void gradient(rf_graph *g, const rf_value *in, const rf_value *out, const rf_value *dy,
                     rf_value *dx, void *context)
{
    (void)out, (void)context;
    dx[0] = rf_multiply(g, dy[0], rf_sigmoid(g, in[0]));
}

int main(void)
{
    rf_op *op;
    RF_CHECK(rf_op_create("MySoftplus", 1, 1, NULL, &op));
    rf_op_set_shape_rule(op, shape_rule);
    rf_op_set_kernel(op, kernel);
    rf_op_set_gradient(op, gradient);
    RF_CHECK(rf_op_register(op));

    rf_graph *g;
    RF_CHECK(rf_graph_create(&g));
    rf_value x = rf_placeholder(g, "x", RF_FLOAT64, RF_ANY_SHAPE);
    rf_value y = rf_apply_op(g, "MySoftplus", RF_LIST(x)), slope;
    RF_CHECK(rf_gradients(g, y, RF_LIST(x), &slope));

    rf_session *session;
    rf_tensor got[2], points = rf_tensor_view(RF_FLOAT64, RF_SHAPE(3), (double[]){ -1, 0, 1 });
    RF_CHECK(rf_session_create(g, NULL, &session));
    RF_CHECK(rf_session_run(session, RF_FEEDS({ x, points }), RF_LIST(y, slope), got));
    for (int i = 0; i < 3; i++)
        printf("softplus(%g) = %.6f, slope %.6f\n", rf_tensor_at(&points, i),
               rf_tensor_at(&got[0], i), rf_tensor_at(&got[1], i));

    rf_session_destroy(session);
    rf_graph_destroy(g);
    return 0;
}
