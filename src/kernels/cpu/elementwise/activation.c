/* Activation functions, and the loops for their gradients. */
#include "kernels/common/gelu.h"
#include "kernels/common/selu.h"
#include "kernels/cpu/elementwise/loop_body.h"
#include "kernels/cpu/exponential.h"

RF_VECTOR_LOOP(rf_loop_relu)
{
    RF_UNARY(FLOATS, element, x < 0 ? 0 : x);
    RF_UNARY(INTEGERS, element, x > 0 ? x : 0);
}

RF_VECTOR_LOOP(rf_loop_relu_grad)
{
    RF_BINARY(REALS, element, y > 0 ? x : 0);
}

RF_VECTOR_LOOP(rf_loop_relu6)
{
    RF_UNARY(REALS, element, x <= 0 ? 0 : x > 6 ? 6 : x);
}

RF_VECTOR_LOOP(rf_loop_relu6_grad)
{
    RF_BINARY(REALS, element, y > 0 && y < 6 ? x : 0);
}

RF_VECTOR_LOOP(rf_loop_leaky_relu)
{
    RF_BINARY(FLOATS, element, x > 0 ? x : x * y);
}

RF_VECTOR_LOOP(rf_loop_leaky_relu_grad)
{
    RF_FOR_FLOATS(args->dtype, {
        const element *dy = args->in[0], *x = args->in[1], *alpha = args->in[2];
        element *dx = args->out;
        for (size_t i = 0, count = args->count; i < count; i++) {
            element leaked = dy[i] * alpha[i];
            dx[i] = x[i] > 0 ? dy[i] : leaked;
        }
    });
}

void rf_loop_elu(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, x < 0 ? expm1(x) : x);
}

RF_VECTOR_LOOP(rf_loop_elu_grad)
{
    RF_BINARY(FLOATS, element, y < 0 ? x * (y + 1) : x);
}

void rf_loop_selu(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element,
             x < 0 ? (element)RF_SELU_DEPTH * expm1(x) : (element)RF_SELU_SCALE * x);
}

RF_VECTOR_LOOP(rf_loop_selu_grad)
{
    RF_BINARY(FLOATS, element, (y < 0 ? y + (element)RF_SELU_DEPTH : (element)RF_SELU_SCALE) * x);
}

/* log(1 + exp(x)), in a form that cannot overflow. */
void rf_loop_softplus(const rf_loop_args *args)
{
    RF_UNARY(FLOATS, element, (x > 0 ? x : 0) + log1p(exp(-fabs(x))));
}

void rf_loop_softplus_grad(const rf_loop_args *args)
{
    RF_BINARY(FLOATS, element, x / (1 + exp(-y)));
}

RF_VECTOR_LOOP(rf_loop_softsign)
{
    RF_UNARY(FLOATS, element, x / (1 + fabs(x)));
}

RF_VECTOR_LOOP(rf_loop_softsign_grad)
{
    RF_BINARY(FLOATS, element, x / ((1 + fabs(y)) * (1 + fabs(y))));
}

RF_VECTOR_LOOP(rf_loop_sigmoid)
{
    RF_UNARY(FLOATS, element, RF_LOGISTIC(x));
    RF_UNARY(COMPLEXES, element, 1 / (1 + exp(-x)));
}

RF_VECTOR_LOOP(rf_loop_sigmoid_grad)
{
    RF_BINARY(INEXACT, element, (y * x) * (1 - x));
}

RF_VECTOR_LOOP(rf_loop_tanh)
{
    RF_UNARY(FLOATS, element, RF_TANH(x));
    RF_UNARY(COMPLEXES, element, tanh(x));
}

RF_VECTOR_LOOP(rf_loop_tanh_grad)
{
    RF_BINARY(INEXACT, element, (1 - x * x) * y);
}

RF_VECTOR_LOOP(rf_loop_gelu)
{
    RF_UNARY(FLOATS, element, x * RF_NORMAL_CDF(x));
}

RF_VECTOR_LOOP(rf_loop_gelu_grad)
{
    RF_BINARY(FLOATS, element, x * RF_GELU_SLOPE(y, RF_NORMAL_CDF(y), RF_EXP));
}

RF_VECTOR_LOOP(rf_loop_gelu_tanh)
{
    RF_UNARY(FLOATS, element, x * RF_LOGISTIC(RF_GELU_LOGIT(x)));
}

RF_VECTOR_LOOP(rf_loop_gelu_tanh_grad)
{
    RF_BINARY(FLOATS, element,
              x * RF_GATED_SLOPE(y, RF_LOGISTIC(RF_GELU_LOGIT(y)), RF_GELU_LOGIT_SLOPE(y)));
}

RF_VECTOR_LOOP(rf_loop_silu)
{
    RF_UNARY(FLOATS, element, x * RF_LOGISTIC(x));
}

RF_VECTOR_LOOP(rf_loop_silu_grad)
{
    RF_BINARY(FLOATS, element, x * RF_GATED_SLOPE(y, RF_LOGISTIC(y), 1));
}
