#include "kernels/gpu/elementwise/map.h"

#include "kernels/common/gelu.h"
#include "kernels/common/selu.h"
#include "kernels/gpu/generic_math.h"

/* Each takes an expression in x and y. The compiler drops the load of a y that is not used. */
#define FLOATS_TO(type, ...)                                                \
    RF_GPU_FOR_FLOATS(                                                      \
        p->dtype, RF_EACH_ELEMENT (i, p->count) {                           \
            element x = ((const element *)p->x)[i];                         \
            __attribute__((unused)) element y = ((const element *)p->y)[i]; \
            ((type *)p->out)[i] = (type)(__VA_ARGS__);                      \
        })
#define FLOATS(...) FLOATS_TO(element, __VA_ARGS__)

RF_GPU_FUNCTION uint64_t of_integers(rf_gpu_map_function function, int64_t x, int64_t y)
{
    uint64_t bits = (uint64_t)x;
    switch (function) {
    case RF_MAP_NEGATIVE:
        return 0 - bits;
    case RF_MAP_ABS:
        return x < 0 ? 0 - bits : bits;
    case RF_MAP_SIGN:
        return x < 0 ? UINT64_MAX : x > 0;
    case RF_MAP_SQUARE:
        return bits * bits;
    case RF_MAP_RELU:
    case RF_MAP_RELU_GRAD:
        return y > 0 ? bits : 0;
    case RF_MAP_RELU6:
        return x < 0 ? 0 : x > 6 ? 6 : bits;
    case RF_MAP_RELU6_GRAD:
        return y > 0 && y < 6 ? bits : 0;
    case RF_MAP_NOT:
        return !x;
    default: /* rounding */
        return bits;
    }
}

#define CASE(function, ...) \
    case RF_MAP_##function: \
        __VA_ARGS__;        \
        break

RF_GPU_KERNEL(rf_gpu_map, rf_gpu_map_params)
{
    if (!rf_gpu_is_float(p->dtype)) {
        RF_EACH_ELEMENT (i, p->count) {
            int64_t x = rf_gpu_load_integer(p->dtype, p->x, i);
            int64_t y = rf_gpu_load_integer(p->dtype, p->y, i);
            rf_gpu_store_integer(p->dtype, p->out, i, of_integers(p->function, x, y));
        }
        return;
    }
    switch (p->function) {
        CASE(NEGATIVE, FLOATS(-x));
        CASE(ABS, FLOATS(fabs(x)));
        CASE(SIGN, FLOATS(x > 0 ? 1 : x < 0 ? -1 : x));
        CASE(SQUARE, FLOATS((x * x)));
        CASE(ROUND, FLOATS(rint(x)));
        CASE(RELU, FLOATS(x < 0 ? 0 : x));
        CASE(RELU_GRAD, FLOATS(y > 0 ? x : 0));
        CASE(RELU6, FLOATS(x <= 0 ? 0 : x > 6 ? 6 : x));
        CASE(RELU6_GRAD, FLOATS(y > 0 && y < 6 ? x : 0));
        CASE(RECIPROCAL, FLOATS(1 / x));
        CASE(RECIPROCAL_GRAD, FLOATS(-y * x * x));
        CASE(SQRT, FLOATS(sqrt(x)));
        CASE(SQRT_GRAD, FLOATS(y / (2 * x)));
        CASE(RSQRT, FLOATS(1 / sqrt(x)));
        CASE(RSQRT_GRAD, FLOATS((y * x) * (x * x) / -2));
        CASE(FLOOR, FLOATS(floor(x)));
        CASE(CEIL, FLOATS(ceil(x)));
        CASE(IS_FINITE, FLOATS_TO(bool, isfinite(x)));
        CASE(IS_NAN, FLOATS_TO(bool, isnan(x)));
        CASE(IS_INF, FLOATS_TO(bool, isinf(x)));
        CASE(LEAKY_RELU, FLOATS(y > 0 ? x : x * p->alpha));
        CASE(ELU_GRAD, FLOATS(y < 0 ? x * (y + 1) : x));
        CASE(SELU_GRAD, FLOATS((y < 0 ? y + (element)RF_SELU_DEPTH : (element)RF_SELU_SCALE) * x));
        CASE(SOFTSIGN, FLOATS(x / (1 + fabs(x))));
        CASE(SOFTSIGN_GRAD, FLOATS(x / ((1 + fabs(y)) * (1 + fabs(y)))));
        CASE(SIGMOID_GRAD, FLOATS((y * x) * (1 - x)));
        CASE(TANH_GRAD, FLOATS((1 - x * x) * y));
    default:
        break;
    }
}

#define LOGISTIC(x) (1 / (1 + exp(-(x))))
#define NORMAL_CDF(x) (erfc((x) * (element)-M_SQRT1_2) / 2)

RF_GPU_KERNEL(rf_gpu_map_transcendental, rf_gpu_map_params)
{
    switch (p->function) {
        CASE(EXP, FLOATS(exp(x)));
        CASE(EXPM1, FLOATS(expm1(x)));
        CASE(LOG, FLOATS(log(x)));
        CASE(LOG1P, FLOATS(log1p(x)));
        CASE(SIN, FLOATS(sin(x)));
        CASE(COS, FLOATS(cos(x)));
        CASE(TAN, FLOATS(tan(x)));
        CASE(ASIN, FLOATS(asin(x)));
        CASE(ACOS, FLOATS(acos(x)));
        CASE(ATAN, FLOATS(atan(x)));
        CASE(SINH, FLOATS(sinh(x)));
        CASE(COSH, FLOATS(cosh(x)));
        CASE(ASINH, FLOATS(asinh(x)));
        CASE(ACOSH, FLOATS(acosh(x)));
        CASE(ATANH, FLOATS(atanh(x)));
        CASE(ERF, FLOATS(erf(x)));
        CASE(ERFC, FLOATS(erfc(x)));
        CASE(ELU, FLOATS(x < 0 ? expm1(x) : x));
        CASE(SELU, FLOATS(x < 0 ? (element)RF_SELU_DEPTH * expm1(x) : (element)RF_SELU_SCALE * x));
        CASE(SOFTPLUS, FLOATS((x > 0 ? x : 0) + log1p(exp(-fabs(x)))));
        CASE(SOFTPLUS_GRAD, FLOATS(x / (1 + exp(-y))));
        CASE(SIGMOID, FLOATS(LOGISTIC(x)));
        CASE(TANH, FLOATS(tanh(x)));
        CASE(GELU, FLOATS((x * NORMAL_CDF(x))));
        CASE(GELU_GRAD, FLOATS((x * RF_GELU_SLOPE(y, NORMAL_CDF(y), exp))));
        CASE(GELU_TANH, FLOATS((x * LOGISTIC(RF_GELU_LOGIT(x)))));
        CASE(GELU_TANH_GRAD,
             FLOATS((x * RF_GATED_SLOPE(y, LOGISTIC(RF_GELU_LOGIT(y)), RF_GELU_LOGIT_SLOPE(y)))));
        CASE(SILU, FLOATS((x * LOGISTIC(x))));
        CASE(SILU_GRAD, FLOATS((x * RF_GATED_SLOPE(y, LOGISTIC(y), 1))));
    default:
        break;
    }
}
