/* Activation functions. Each has an op for its gradient, which takes its input x or its result y.
 */
#include "ops/nn/activation.h"

#include "kernels/cpu/dtypes.h"
#include "ops/math/elementwise.h"
#include "rankflow/transformer.h"

/* ---- Relu. At the kink the derivative is 0. ---- */

static void relu_grad_gradient(rf_graph *g, const rf_grad_args *args)
{
    if (args->wanted[0])
        args->dx[0] = rf_graph_add(g, args->def, NULL, RF_LIST(args->dy[0], args->in[1]), NULL);
    if (args->wanted[1])
        args->dx[1] = rf_zeros_like(g, args->in[1]);
}

const rf_op_def rf_op_relu_grad = {
    .name = "ReluGrad",
    .symbol = "relu_grad",
    .inputs = { { "gradients", "T", RF_REALS, 0 }, { "features", "T", RF_REALS, 0 } },
    RF_ELEMENTWISE(rf_loop_relu_grad, rf_infer_same_shape),
    .gradient = relu_grad_gradient,
};
RF_REGISTER_OP(rf_op_relu_grad)

static void relu_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_graph_add(g, &rf_op_relu_grad, NULL, RF_LIST(args->dy[0], args->out[0]), NULL);
}

const rf_op_def rf_op_relu = {
    .name = "Relu",
    .symbol = "relu",
    .inputs = { { "features", "T", RF_REALS, 0 } },
    RF_ELEMENTWISE(rf_loop_relu, rf_infer_like_input),
    .gradient = relu_gradient,
};
RF_REGISTER_OP(rf_op_relu)

rf_value rf_relu(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &rf_op_relu, NULL, &x, 1, NULL);
}

/* ---- Relatives of Relu ---- */

/* `at` is `in` or `out`: which of x and y the gradient's op takes. */
#define RELATIVE(function, op_name, dtypes, at, second_rule)                                       \
    RF_BINARY_DEF(op_##function##_grad, "gradients", "features", dtypes, .name = op_name "Grad",   \
                  .symbol = #function "_grad",                                                     \
                  RF_ELEMENTWISE(rf_loop_##function##_grad, rf_infer_same_shape),                  \
                  .gradient = (second_rule))                                                       \
    static void function##_gradient(rf_graph *g, const rf_grad_args *args)                         \
    {                                                                                              \
        args->dx[0] =                                                                              \
            rf_graph_add(g, &op_##function##_grad, NULL, RF_LIST(args->dy[0], args->at[0]), NULL); \
    }                                                                                              \
    RF_UNARY_DEF(op_##function, dtypes, .name = (op_name), .symbol = #function,                    \
                 RF_ELEMENTWISE(rf_loop_##function, rf_infer_like_input),                          \
                 .gradient = function##_gradient)

RELATIVE(relu6, "Relu6", RF_REALS, out, relu_grad_gradient)
RELATIVE(elu, "Elu", RF_FLOATS, out, NULL)
RELATIVE(selu, "Selu", RF_FLOATS, out, NULL)
RELATIVE(softplus, "Softplus", RF_FLOATS, in, NULL)
RELATIVE(softsign, "Softsign", RF_FLOATS, in, NULL)
RELATIVE(gelu, "RfGelu", RF_FLOATS, in, NULL)
RELATIVE(gelu_tanh, "RfGeluTanh", RF_FLOATS, in, NULL)
RELATIVE(silu, "RfSilu", RF_FLOATS, in, NULL)

rf_value rf_gelu(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_gelu, "gelu", &x, 1, NULL);
}

rf_value rf_gelu_tanh(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_gelu_tanh, "gelu_tanh", &x, 1, NULL);
}

rf_value rf_silu(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_silu, "silu", &x, 1, NULL);
}

/* ---- LeakyRelu. At the kink the derivative is alpha. ---- */

typedef struct {
    float alpha;
} leaky_attrs;

static const rf_attr_def leaky_attr_defs[] = { RF_DEFAULT(leaky_attrs, alpha, FLOAT, 0.2F), { 0 } };

/* The loops take alpha as one more input. */
static rf_status compute_leaky(const rf_kernel_args *args)
{
    RF_FOR_FLOATS(args->out[0].dtype, {
        element alpha = ((const leaky_attrs *)args->attrs)->alpha;
        rf_tensor in[RF_LOOP_MAX_INPUTS] = { args->in[0], args->in[args->n_in - 1] };
        in[args->n_in] = (rf_tensor){ args->out[0].dtype, RF_SCALAR, &alpha };
        rf_loop *const *loop = args->def->context;
        rf_loop_broadcast(*loop, in, args->n_in + 1, args->out, args->threads);
    });
    return RF_OK;
}

static const rf_op_def op_leaky_relu_grad;

/* Serves both ops, since each is linear in input 0 once the sign of its last input is given. */
static void leaky_gradient(rf_graph *g, const rf_grad_args *args)
{
    float alpha = ((const leaky_attrs *)args->attrs)->alpha;
    args->dx[0] =
        rf_graph_add(g, &op_leaky_relu_grad, NULL, RF_LIST(args->dy[0], args->in[args->n_in - 1]),
                     RF_ATTRS(RF_ATTR_FLOAT("alpha", alpha)));
}

RF_BINARY_DEF(op_leaky_relu_grad, "gradients", "features", RF_FLOATS, .name = "LeakyReluGrad",
              .symbol = "leaky_relu_grad", .attrs = leaky_attr_defs,
              .attrs_size = sizeof(leaky_attrs),
              RF_ELEMENTWISE_BY(compute_leaky, rf_loop_leaky_relu_grad, rf_infer_same_shape),
              .gradient = leaky_gradient)

RF_UNARY_DEF(op_leaky_relu, RF_FLOATS, .name = "LeakyRelu", .symbol = "leaky_relu",
             .attrs = leaky_attr_defs, .attrs_size = sizeof(leaky_attrs),
             RF_ELEMENTWISE_BY(compute_leaky, rf_loop_leaky_relu, rf_infer_like_input),
             .gradient = leaky_gradient)

rf_value rf_leaky_relu(rf_graph *g, rf_value x, double slope)
{
    return rf_graph_add(g, &op_leaky_relu, NULL, &x, 1,
                        RF_ATTRS(RF_ATTR_FLOAT("alpha", (float)slope)));
}

/* ---- Sigmoid and Tanh ---- */

/* For an op (y, dy) -> dy * f(y), where f'(y) = constant - 2 * y. */
static void parabola_gradient(rf_graph *g, const rf_grad_args *args, double constant)
{
    rf_value y = args->in[0], dy = args->in[1];
    if (args->wanted[0]) {
        rf_value slope = rf_shift(g, rf_scale(g, y, -2), constant);
        args->dx[0] = rf_multiply(g, args->dy[0], rf_multiply(g, dy, slope));
    }
    if (args->wanted[1])
        args->dx[1] = rf_graph_add(g, args->def, NULL, RF_LIST(y, args->dy[0]), NULL);
}

static void sigmoid_grad_gradient(rf_graph *g, const rf_grad_args *args)
{
    parabola_gradient(g, args, 1); /* f(y) = y * (1 - y) */
}

static const rf_op_def op_sigmoid_grad = {
    .name = "SigmoidGrad",
    .symbol = "sigmoid_grad",
    .inputs = { { "y", "T", RF_INEXACT, 0 }, { "dy", "T", RF_INEXACT, 0 } },
    RF_ELEMENTWISE(rf_loop_sigmoid_grad, rf_infer_same_shape),
    .gradient = sigmoid_grad_gradient,
};
RF_REGISTER_OP(op_sigmoid_grad)

static void sigmoid_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_graph_add(g, &op_sigmoid_grad, NULL, RF_LIST(args->out[0], args->dy[0]), NULL);
}

RF_UNARY_OP(rf_sigmoid, RF_INEXACT, .name = "Sigmoid", .symbol = "sigmoid",
            RF_ELEMENTWISE(rf_loop_sigmoid, rf_infer_like_input), .gradient = sigmoid_gradient)

static void tanh_grad_gradient(rf_graph *g, const rf_grad_args *args)
{
    parabola_gradient(g, args, 0); /* f(y) = 1 - y * y */
}

static const rf_op_def op_tanh_grad = {
    .name = "TanhGrad",
    .symbol = "tanh_grad",
    .inputs = { { "y", "T", RF_INEXACT, 0 }, { "dy", "T", RF_INEXACT, 0 } },
    RF_ELEMENTWISE(rf_loop_tanh_grad, rf_infer_same_shape),
    .gradient = tanh_grad_gradient,
};
RF_REGISTER_OP(op_tanh_grad)

static void tanh_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_graph_add(g, &op_tanh_grad, NULL, RF_LIST(args->out[0], args->dy[0]), NULL);
}

RF_UNARY_OP(rf_tanh, RF_INEXACT, .name = "Tanh", .symbol = "tanh",
            RF_ELEMENTWISE(rf_loop_tanh, rf_infer_like_input), .gradient = tanh_gradient)
