/* Element-wise loops, and the broadcasting that applies them to whole tensors. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_LOOPS_H
#define RF_KERNELS_CPU_ELEMENTWISE_LOOPS_H

#include "rankflow/tensor.h"

#define RF_LOOP_MAX_INPUTS 3

/* Dense arrays of `count` elements. `out` is one of the inputs, or overlaps none. */
typedef struct rf_loop_args {
    rf_dtype dtype; /* of the last input */
    size_t count;
    const void *in[RF_LOOP_MAX_INPUTS];
    void *out;
} rf_loop_args;

/* Covers the dtypes that the op of its name allows. Integers wrap on overflow. */
typedef void rf_loop(const rf_loop_args *args);

/* Fills `out`, whose shape is what the inputs broadcast to. */
void rf_loop_broadcast(rf_loop *loop, const rf_tensor *in, size_t n_in, const rf_tensor *out,
                       int threads);

/* ---- binary.c ---- */

rf_loop rf_loop_add, rf_loop_subtract, rf_loop_multiply, rf_loop_divide;
rf_loop rf_loop_squared_difference, rf_loop_complex, rf_loop_atan2;
rf_loop rf_loop_floor_div, rf_loop_floor_mod;       /* an integer divisor must not be 0 */
rf_loop rf_loop_truncate_div, rf_loop_truncate_mod; /* likewise */
rf_loop rf_loop_div_no_nan, rf_loop_mul_no_nan;     /* 0 where y is 0 */
rf_loop rf_loop_xdivy, rf_loop_xlogy;               /* 0 where x is 0 */
rf_loop rf_loop_pow;                                /* an integer exponent must not be negative */
rf_loop rf_loop_maximum, rf_loop_minimum;           /* a NaN wins */
rf_loop rf_loop_sqrt_grad, rf_loop_rsqrt_grad, rf_loop_reciprocal_grad; /* (y, dy) */

/* ---- unary.c ---- */

rf_loop rf_loop_negative, rf_loop_abs, rf_loop_sign, rf_loop_reciprocal, rf_loop_square;
rf_loop rf_loop_sqrt, rf_loop_rsqrt, rf_loop_exp, rf_loop_log, rf_loop_log1p;
rf_loop rf_loop_sin, rf_loop_cos, rf_loop_tan, rf_loop_expm1, rf_loop_erf, rf_loop_erfc;
rf_loop rf_loop_asin, rf_loop_acos, rf_loop_atan;
rf_loop rf_loop_sinh, rf_loop_cosh, rf_loop_asinh, rf_loop_acosh, rf_loop_atanh;
rf_loop rf_loop_floor, rf_loop_ceil, rf_loop_round;
rf_loop rf_loop_real, rf_loop_imag, rf_loop_conj;

/* ---- activation.c ---- */

rf_loop rf_loop_relu, rf_loop_relu6, rf_loop_elu, rf_loop_selu, rf_loop_softplus, rf_loop_softsign;
rf_loop rf_loop_sigmoid, rf_loop_tanh, rf_loop_gelu, rf_loop_gelu_tanh, rf_loop_silu;
rf_loop rf_loop_leaky_relu;                           /* (x, alpha) */
rf_loop rf_loop_leaky_relu_grad;                      /* (dy, x, alpha) */
rf_loop rf_loop_relu_grad, rf_loop_relu6_grad;        /* (dy, x or y) */
rf_loop rf_loop_softplus_grad, rf_loop_softsign_grad; /* (dy, x) */
rf_loop rf_loop_elu_grad, rf_loop_selu_grad;          /* (dy, y) */
rf_loop rf_loop_sigmoid_grad, rf_loop_tanh_grad;      /* (y, dy) */

rf_loop rf_loop_gelu_grad, rf_loop_gelu_tanh_grad, rf_loop_silu_grad; /* (dy, x) */

/* ---- logic.c ---- */

rf_loop rf_loop_equal, rf_loop_not_equal, rf_loop_is_finite, rf_loop_is_nan, rf_loop_is_inf;
rf_loop rf_loop_less, rf_loop_less_equal, rf_loop_greater, rf_loop_greater_equal;
rf_loop rf_loop_logical_and, rf_loop_logical_or, rf_loop_logical_not;
rf_loop rf_loop_select; /* (condition, x, y) */

/* ---- cast.c ---- */

/* Converts from any dtype. A float becomes an integer by dropping its fraction, and stops at the
 * ends of the integer's range; a NaN becomes 0. A complex number gives its real part. */
rf_loop *rf_loop_cast_to(rf_dtype dtype);

/* From float64 or complex128, dropping the bits that do not fit instead of rounding. */
rf_loop rf_loop_truncate_to_float32, rf_loop_truncate_to_complex64;

#endif
