/* Element-wise ops. */
#include "ops/gpu/elementwise.h"

#include <inttypes.h>

#include "kernels/gpu/elementwise/cast.h"
#include "kernels/gpu/elementwise/map.h"
#include "ops/gpu/layout.h"

bool rf_gpu_makes_floats(const rf_node *node)
{
    return rf_dtype_in(node->out[0].dtype, RF_FLOATS);
}

/* ---- Inputs of one shape ---- */

static rf_status launch_map(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_attr *alpha = rf_attrs_find(call->node->attrs, "alpha");
    const rf_gpu_map_params p = {
        .function = *(const rf_gpu_map_function *)call->op->context,
        .dtype = args->in[0].dtype,
        .count = rf_tensor_count(args->out),
        .x = args->in[0].data,
        .y = args->in[args->n_in - 1].data,
        .out = args->out[0].data,
        .alpha = alpha ? alpha->as.real : 0,
    };
    bool is_cheap = p.function < RF_MAP_FIRST_TRANSCENDENTAL;
    return rf_gpu_launch_over(call, is_cheap ? &rf_gpu_map : &rf_gpu_map_transcendental, p.count,
                              &p);
}

rf_status rf_gpu_relu_in_place(const rf_gpu_call *call, const rf_tensor *x)
{
    const rf_gpu_map_params p = { RF_MAP_RELU, x->dtype, rf_tensor_count(x), x->data, x->data,
                                  x->data,     0 };
    return rf_gpu_launch_over(call, &rf_gpu_map, p.count, &p);
}

/* ---- Inputs that broadcast ---- */

static rf_gpu_broadcast_params broadcast(const rf_tensor *in, size_t n_in, const rf_tensor *out)
{
    rf_dtype dtype = in[n_in - 1].dtype;
    rf_gpu_broadcast_params p = { .dtype = dtype, .size = rf_dtype_size(dtype), .out = out->data };
    rf_strided operands[RF_GPU_MOST_OPERANDS];
    for (size_t k = 0; k < n_in; k++) {
        p.in[k] = in[k].data;
        /* As bytes, so that the strides count elements. */
        operands[k] =
            rf_strided_broadcast(&(rf_tensor){ RF_UINT8, in[k].shape, NULL }, out->shape.rank);
    }
    p.layout = rf_gpu_layout_of(out->shape, operands, n_in);
    return p;
}

rf_status rf_gpu_combine(const rf_gpu_call *call, rf_gpu_binary_function function,
                         const rf_tensor *in, const rf_tensor *out)
{
    rf_gpu_broadcast_params p = broadcast(in, 2, out);
    p.function = function;
    bool is_cheap = function < RF_BINARY_FIRST_COSTLY;
    return rf_gpu_launch_over(call, is_cheap ? &rf_gpu_binary : &rf_gpu_binary_costly,
                              p.layout.count, &p);
}

static rf_status launch_binary(const rf_gpu_call *call)
{
    const rf_gpu_binary_function *function = call->op->context;
    return rf_gpu_combine(call, *function, call->args->in, call->args->out);
}

static rf_status launch_div(const rf_gpu_call *call)
{
    bool is_real = rf_gpu_makes_floats(call->node);
    return rf_gpu_combine(call, is_real ? RF_BINARY_DIVIDE : RF_BINARY_TRUNCATE_DIV, call->args->in,
                          call->args->out);
}

static rf_status explain_division(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    (void)call;
    return rf_error(RF_ERR_NUMERIC, "integer division by zero: element %" PRId64 " of y is 0",
                    fault->index);
}

/* Equal may be told to take shapes that do not broadcast, and then gives a scalar. */
static bool compares_elements(const rf_node *node)
{
    return node->out[0].shape.rank || !rf_edge_tensor(node->in[0])->shape.rank;
}

static rf_status choose(const rf_gpu_call *call, const rf_tensor in[3])
{
    const rf_gpu_broadcast_params p = broadcast(in, 3, call->args->out);
    return rf_gpu_launch_over(call, &rf_gpu_select, p.layout.count, &p);
}

static rf_status launch_select(const rf_gpu_call *call)
{
    return choose(call, call->args->in);
}

/* Its condition lines up with the first axes. */
static rf_status launch_old_select(const rf_gpu_call *call)
{
    rf_tensor in[] = { call->args->in[0], call->args->in[1], call->args->in[2] };
    while (in[0].shape.rank < in[1].shape.rank)
        in[0].shape.dims[in[0].shape.rank++] = 1;
    return choose(call, in);
}

/* ---- Conversions. The context is the kernel. ---- */

static bool rounds_to_nearest(const rf_node *node)
{
    return !rf_attrs_int(node->attrs, "Truncate", 0) || node->out[0].dtype != RF_FLOAT32 ||
           rf_edge_tensor(node->in[0])->dtype != RF_FLOAT64;
}

static rf_status launch_cast(const rf_gpu_call *call)
{
    const rf_tensor *x = call->args->in, *out = call->args->out;
    const rf_gpu_cast_params p = { x->dtype, out->dtype, rf_tensor_count(out), x->data, out->data };
    return rf_gpu_launch_over(call, call->op->context, p.count, &p);
}

#define MAP(function) &(const rf_gpu_map_function){ RF_MAP_##function }, .launch = launch_map
#define BINARY(function) \
    &(const rf_gpu_binary_function){ RF_BINARY_##function }, .launch = launch_binary

static const rf_gpu_op elementwise_ops[] = {
    { "Neg", MAP(NEGATIVE) },
    { "Abs", MAP(ABS) },
    { "Sign", MAP(SIGN) },
    { "Square", MAP(SQUARE) },
    { "Round", MAP(ROUND) },
    { "Rint", MAP(ROUND) },
    { "Floor", MAP(FLOOR) },
    { "Ceil", MAP(CEIL) },
    { "Reciprocal", MAP(RECIPROCAL) },
    { "ReciprocalGrad", MAP(RECIPROCAL_GRAD) },
    { "Sqrt", MAP(SQRT) },
    { "SqrtGrad", MAP(SQRT_GRAD) },
    { "Rsqrt", MAP(RSQRT) },
    { "RsqrtGrad", MAP(RSQRT_GRAD) },
    { "Exp", MAP(EXP) },
    { "Expm1", MAP(EXPM1) },
    { "Log", MAP(LOG) },
    { "Log1p", MAP(LOG1P) },
    { "Sin", MAP(SIN) },
    { "Cos", MAP(COS) },
    { "Tan", MAP(TAN) },
    { "Asin", MAP(ASIN) },
    { "Acos", MAP(ACOS) },
    { "Atan", MAP(ATAN) },
    { "Sinh", MAP(SINH) },
    { "Cosh", MAP(COSH) },
    { "Asinh", MAP(ASINH) },
    { "Acosh", MAP(ACOSH) },
    { "Atanh", MAP(ATANH) },
    { "Erf", MAP(ERF) },
    { "Erfc", MAP(ERFC) },
    { "IsFinite", MAP(IS_FINITE) },
    { "IsNan", MAP(IS_NAN) },
    { "IsInf", MAP(IS_INF) },
    { "LogicalNot", MAP(NOT) },
    { "Relu", MAP(RELU) },
    { "ReluGrad", MAP(RELU_GRAD) },
    { "Relu6", MAP(RELU6) },
    { "Relu6Grad", MAP(RELU6_GRAD) },
    { "LeakyRelu", MAP(LEAKY_RELU) },
    { "LeakyReluGrad", MAP(LEAKY_RELU) },
    { "Elu", MAP(ELU) },
    { "EluGrad", MAP(ELU_GRAD) },
    { "Selu", MAP(SELU) },
    { "SeluGrad", MAP(SELU_GRAD) },
    { "Softplus", MAP(SOFTPLUS) },
    { "SoftplusGrad", MAP(SOFTPLUS_GRAD) },
    { "RfGelu", MAP(GELU) },
    { "RfGeluGrad", MAP(GELU_GRAD) },
    { "RfGeluTanh", MAP(GELU_TANH) },
    { "RfGeluTanhGrad", MAP(GELU_TANH_GRAD) },
    { "RfSilu", MAP(SILU) },
    { "RfSiluGrad", MAP(SILU_GRAD) },
    { "Softsign", MAP(SOFTSIGN) },
    { "SoftsignGrad", MAP(SOFTSIGN_GRAD) },
    { "Sigmoid", MAP(SIGMOID) },
    { "SigmoidGrad", MAP(SIGMOID_GRAD) },
    { "Tanh", MAP(TANH) },
    { "TanhGrad", MAP(TANH_GRAD) },

    { "Add", BINARY(ADD) },
    { "AddV2", BINARY(ADD) },
    { "Sub", BINARY(SUBTRACT) },
    { "Mul", BINARY(MULTIPLY) },
    { "RfScaleRows", BINARY(MULTIPLY) },
    { "RealDiv", BINARY(DIVIDE) },
    { "SquaredDifference", BINARY(SQUARED_DIFFERENCE) },
    { "Maximum", BINARY(MAXIMUM) },
    { "Minimum", BINARY(MINIMUM) },
    { "DivNoNan", BINARY(DIV_NO_NAN) },
    { "MulNoNan", BINARY(MUL_NO_NAN) },
    { "Xdivy", BINARY(XDIVY) },
    { "Xlogy", BINARY(XLOGY) },
    { "Atan2", BINARY(ATAN2) },
    { "Pow", BINARY(POW), .supports = rf_gpu_makes_floats },
    { "FloorDiv", BINARY(FLOOR_DIV), .explain = explain_division },
    { "FloorMod", BINARY(FLOOR_MOD), .explain = explain_division },
    { "TruncateDiv", BINARY(TRUNCATE_DIV), .explain = explain_division },
    { "Mod", BINARY(TRUNCATE_MOD), .explain = explain_division },
    { "BitwiseXor", BINARY(XOR) },
    { "LogicalAnd", BINARY(MINIMUM) },
    { "LogicalOr", BINARY(MAXIMUM) },
    { "Less", BINARY(LESS) },
    { "LessEqual", BINARY(LESS_EQUAL) },
    { "Greater", BINARY(GREATER) },
    { "GreaterEqual", BINARY(GREATER_EQUAL) },
    { "Equal", BINARY(EQUAL), .supports = compares_elements },
    { "NotEqual", BINARY(NOT_EQUAL), .supports = compares_elements },
    { "Div", .launch = launch_div, .explain = explain_division },
    { "SelectV2", .launch = launch_select },
    { "Select", .launch = launch_old_select },

    { "Cast", &rf_gpu_cast, .supports = rounds_to_nearest, .launch = launch_cast },
    { "RfRound", &rf_gpu_cast_bfloat16, .launch = launch_cast },
    { "RfNarrow", &rf_gpu_cast_bfloat16, .launch = launch_cast },
    { "RfWiden", &rf_gpu_cast_bfloat16, .launch = launch_cast },
};
RF_REGISTER_GPU_OPS(elementwise_ops)
