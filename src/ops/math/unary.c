/* Functions of one tensor, element by element. Below, y is the op's result. */
#include <math.h>

#include "ops/basic.h"
#include "ops/math/complex.h"
#include "ops/math/elementwise.h"
#include "ops/math/reduce.h"

#define FUNCTION(builder, op_name, function_name, dtypes, loop, rule)          \
    RF_UNARY_OP(builder, dtypes, .name = (op_name), .symbol = (function_name), \
                RF_ELEMENTWISE(loop, rf_infer_like_input), .gradient = (rule))

/* One that has no builder. */
#define IMPORTED_FUNCTION(function, op_name, dtypes, loop, rule)                \
    RF_UNARY_DEF(op_##function, dtypes, .name = (op_name), .symbol = #function, \
                 RF_ELEMENTWISE(loop, rf_infer_like_input), .gradient = (rule))

/* The chain rule, given dy/dx or its reciprocal. */
static void times(rf_graph *g, const rf_grad_args *args, rf_value slope)
{
    args->dx[0] = rf_multiply(g, args->dy[0], slope);
}

static void over(rf_graph *g, const rf_grad_args *args, rf_value inverse_slope)
{
    args->dx[0] = rf_divide(g, args->dy[0], inverse_slope);
}

/* ---- Signs ---- */

static void negative_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_negative(g, args->dy[0]);
}

static void sign_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_zeros_like(g, args->in[0]);
}

static void abs_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_sign(g, args->in[0]));
}

FUNCTION(rf_negative, "Neg", "-", RF_NUMBERS, rf_loop_negative, negative_gradient)
FUNCTION(rf_sign, "Sign", "sign", RF_NUMBERS, rf_loop_sign, sign_gradient)

static const rf_op_def op_abs = {
    .name = "Abs",
    .symbol = "abs",
    .inputs = { { "x", "T", RF_REALS, 0 } },
    RF_ELEMENTWISE(rf_loop_abs, rf_infer_like_input),
    .gradient = abs_gradient,
};
RF_REGISTER_OP(op_abs)

rf_value rf_abs(rf_graph *g, rf_value x)
{
    if (rf_dtype_in(rf_value_dtype(x), RF_COMPLEXES))
        return rf_complex_abs(g, x);
    return rf_graph_add(g, &op_abs, NULL, &x, 1, NULL);
}

/* ---- Powers ---- */

static void reciprocal_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_negative(g, rf_square(g, args->out[0])));
}

static void square_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_scale(g, args->in[0], 2));
}

static void sqrt_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_scale(g, args->out[0], 2));
}

static void rsqrt_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value cube = rf_multiply(g, args->out[0], rf_square(g, args->out[0]));
    times(g, args, rf_scale(g, cube, -0.5));
}

FUNCTION(rf_reciprocal, "Reciprocal", "reciprocal", RF_INEXACT, rf_loop_reciprocal,
         reciprocal_gradient)
FUNCTION(rf_square, "Square", "square", RF_NUMBERS, rf_loop_square, square_gradient)
FUNCTION(rf_sqrt, "Sqrt", "sqrt", RF_INEXACT, rf_loop_sqrt, sqrt_gradient)
FUNCTION(rf_rsqrt, "Rsqrt", "rsqrt", RF_INEXACT, rf_loop_rsqrt, rsqrt_gradient)

/* What TensorFlow's own gradients of these three use. */
#define GRADIENT_OP(function, op_name)                                                          \
    RF_BINARY_DEF(op_##function, "y", "dy", RF_INEXACT, .name = (op_name), .symbol = #function, \
                  RF_ELEMENTWISE(rf_loop_##function, rf_infer_same_shape))

GRADIENT_OP(reciprocal_grad, "ReciprocalGrad")
GRADIENT_OP(sqrt_grad, "SqrtGrad")
GRADIENT_OP(rsqrt_grad, "RsqrtGrad")

/* ---- Exponentials and logarithms ---- */

static void exp_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, args->out[0]);
}

static void expm1_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_exp(g, args->in[0]));
}

static void log_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, args->in[0]);
}

static void log1p_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_shift(g, args->in[0], 1));
}

FUNCTION(rf_exp, "Exp", "exp", RF_INEXACT, rf_loop_exp, exp_gradient)
FUNCTION(rf_log, "Log", "log", RF_INEXACT, rf_loop_log, log_gradient)
FUNCTION(rf_log1p, "Log1p", "log1p", RF_INEXACT, rf_loop_log1p, log1p_gradient)
IMPORTED_FUNCTION(expm1, "Expm1", RF_INEXACT, rf_loop_expm1, expm1_gradient)

/* ---- The error function ---- */

static void times_bell(rf_graph *g, const rf_grad_args *args, double height)
{
    times(g, args, rf_scale(g, rf_exp(g, rf_negative(g, rf_square(g, args->in[0]))), height));
}

static void erf_gradient(rf_graph *g, const rf_grad_args *args)
{
    times_bell(g, args, M_2_SQRTPI);
}

static void erfc_gradient(rf_graph *g, const rf_grad_args *args)
{
    times_bell(g, args, -M_2_SQRTPI);
}

IMPORTED_FUNCTION(erf, "Erf", RF_FLOATS, rf_loop_erf, erf_gradient)
IMPORTED_FUNCTION(erfc, "Erfc", RF_FLOATS, rf_loop_erfc, erfc_gradient)

/* ---- Trigonometry ---- */

static void sin_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_cos(g, args->in[0]));
}

static void cos_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_negative(g, rf_sin(g, args->in[0])));
}

static void tan_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_shift(g, rf_square(g, args->out[0]), 1));
}

FUNCTION(rf_sin, "Sin", "sin", RF_INEXACT, rf_loop_sin, sin_gradient)
FUNCTION(rf_cos, "Cos", "cos", RF_INEXACT, rf_loop_cos, cos_gradient)
FUNCTION(rf_tan, "Tan", "tan", RF_INEXACT, rf_loop_tan, tan_gradient)

/* As (1 - x)(1 + x), which does not cancel near 1. */
static rf_value one_minus_square(rf_graph *g, rf_value x)
{
    return rf_multiply(g, rf_shift(g, rf_negative(g, x), 1), rf_shift(g, x, 1));
}

static void asin_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_sqrt(g, one_minus_square(g, args->in[0])));
}

static void acos_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_negative(g, rf_sqrt(g, one_minus_square(g, args->in[0]))));
}

static void atan_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_shift(g, rf_square(g, args->in[0]), 1));
}

IMPORTED_FUNCTION(asin, "Asin", RF_FLOATS, rf_loop_asin, asin_gradient)
IMPORTED_FUNCTION(acos, "Acos", RF_FLOATS, rf_loop_acos, acos_gradient)
IMPORTED_FUNCTION(atan, "Atan", RF_FLOATS, rf_loop_atan, atan_gradient)

static void atan2_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value rise = args->in[0], run = args->in[1];
    rf_value scaled = rf_divide(g, args->dy[0], rf_add(g, rf_square(g, rise), rf_square(g, run)));
    if (args->wanted[0])
        args->dx[0] = rf_unbroadcast(g, args, 0, rf_multiply(g, scaled, run));
    if (args->wanted[1])
        args->dx[1] = rf_negative(g, rf_unbroadcast(g, args, 1, rf_multiply(g, scaled, rise)));
}

RF_BINARY_DEF(op_atan2, "y", "x", RF_FLOATS, .name = "Atan2", .symbol = "atan2",
              RF_ELEMENTWISE(rf_loop_atan2, rf_infer_broadcast), .gradient = atan2_gradient)

/* ---- Hyperbolic functions ---- */

static const rf_op_def op_sinh, op_cosh;

static void sinh_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_graph_add(g, &op_cosh, NULL, args->in, 1, NULL));
}

static void cosh_gradient(rf_graph *g, const rf_grad_args *args)
{
    times(g, args, rf_graph_add(g, &op_sinh, NULL, args->in, 1, NULL));
}

static void asinh_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_graph_add(g, &op_cosh, NULL, args->out, 1, NULL));
}

static void acosh_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, rf_graph_add(g, &op_sinh, NULL, args->out, 1, NULL));
}

static void atanh_gradient(rf_graph *g, const rf_grad_args *args)
{
    over(g, args, one_minus_square(g, args->in[0]));
}

IMPORTED_FUNCTION(sinh, "Sinh", RF_FLOATS, rf_loop_sinh, sinh_gradient)
IMPORTED_FUNCTION(cosh, "Cosh", RF_FLOATS, rf_loop_cosh, cosh_gradient)
IMPORTED_FUNCTION(asinh, "Asinh", RF_FLOATS, rf_loop_asinh, asinh_gradient)
IMPORTED_FUNCTION(acosh, "Acosh", RF_FLOATS, rf_loop_acosh, acosh_gradient)
IMPORTED_FUNCTION(atanh, "Atanh", RF_FLOATS, rf_loop_atanh, atanh_gradient)

/* ---- Rounding ---- */

FUNCTION(rf_floor, "Floor", "floor", RF_FLOATS, rf_loop_floor, rf_gradient_none)
FUNCTION(rf_ceil, "Ceil", "ceil", RF_FLOATS, rf_loop_ceil, rf_gradient_none)
IMPORTED_FUNCTION(rint, "Rint", RF_FLOATS, rf_loop_round, rf_gradient_none)
IMPORTED_FUNCTION(round, "Round", RF_REALS, rf_loop_round, rf_gradient_none)

rf_value rf_round(rf_graph *g, rf_value x)
{
    const rf_tensor *tensor = rf_graph_tensor(g, x);
    if (tensor && rf_dtype_in(tensor->dtype, RF_INTEGERS))
        return x;
    return rf_graph_add(g, &op_round, NULL, &x, 1, NULL);
}
