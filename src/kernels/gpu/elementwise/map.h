/* Element-wise functions of arrays of one shape. They mean what their namesakes in
 * kernels/cpu/elementwise/loops.h do, and take their inputs in the same order. */
#ifndef RF_KERNELS_GPU_MAP_H
#define RF_KERNELS_GPU_MAP_H

#include "kernels/gpu/dtypes.h"

typedef enum rf_gpu_map_function {
    /* For rf_gpu_map, with the CPU's bits. These take floats and integers. */
    RF_MAP_NEGATIVE,
    RF_MAP_ABS,
    RF_MAP_SIGN,
    RF_MAP_SQUARE,
    RF_MAP_ROUND,
    RF_MAP_RELU,
    RF_MAP_RELU_GRAD,
    RF_MAP_RELU6,
    RF_MAP_RELU6_GRAD,
    /* This takes bools, and all that follow take floats. */
    RF_MAP_NOT,
    RF_MAP_RECIPROCAL,
    RF_MAP_RECIPROCAL_GRAD,
    RF_MAP_SQRT,
    RF_MAP_SQRT_GRAD,
    RF_MAP_RSQRT,
    RF_MAP_RSQRT_GRAD,
    RF_MAP_FLOOR,
    RF_MAP_CEIL,
    RF_MAP_IS_FINITE,
    RF_MAP_IS_NAN,
    RF_MAP_IS_INF,
    RF_MAP_LEAKY_RELU, /* (dy, x), which is also the function itself if dy is x */
    RF_MAP_ELU_GRAD,
    RF_MAP_SELU_GRAD,
    RF_MAP_SOFTSIGN,
    RF_MAP_SOFTSIGN_GRAD,
    RF_MAP_SIGMOID_GRAD,
    RF_MAP_TANH_GRAD,

    /* For rf_gpu_map_transcendental, whose last bits are the GPU's own. It is a kernel apart since
     * it needs more registers, which would leave room for fewer threads of the cheap functions. */
    RF_MAP_FIRST_TRANSCENDENTAL,
    RF_MAP_EXP = RF_MAP_FIRST_TRANSCENDENTAL,
    RF_MAP_EXPM1,
    RF_MAP_LOG,
    RF_MAP_LOG1P,
    RF_MAP_SIN,
    RF_MAP_COS,
    RF_MAP_TAN,
    RF_MAP_ASIN,
    RF_MAP_ACOS,
    RF_MAP_ATAN,
    RF_MAP_SINH,
    RF_MAP_COSH,
    RF_MAP_ASINH,
    RF_MAP_ACOSH,
    RF_MAP_ATANH,
    RF_MAP_ERF,
    RF_MAP_ERFC,
    RF_MAP_ELU,
    RF_MAP_SELU,
    RF_MAP_SOFTPLUS,
    RF_MAP_SOFTPLUS_GRAD,
    RF_MAP_SIGMOID,
    RF_MAP_TANH,
    RF_MAP_GELU,
    RF_MAP_GELU_GRAD,
    RF_MAP_GELU_TANH,
    RF_MAP_GELU_TANH_GRAD,
    RF_MAP_SILU,
    RF_MAP_SILU_GRAD,
} rf_gpu_map_function;

/* `out` may be an input. */
typedef struct rf_gpu_map_params {
    rf_gpu_map_function function;
    unsigned dtype;
    size_t count;
    const void *x, *y; /* y is x for a function of one array */
    void *out;
    float alpha; /* LeakyRelu's */
} rf_gpu_map_params;

extern const rf_gpu_kernel rf_gpu_map, rf_gpu_map_transcendental;

#endif
