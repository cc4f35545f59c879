/* Element-wise functions whose inputs broadcast. They mean what their namesakes in
 * kernels/cpu/elementwise/loops.h do. */
#ifndef RF_KERNELS_GPU_BROADCAST_H
#define RF_KERNELS_GPU_BROADCAST_H

#include "kernels/gpu/dtypes.h"
#include "kernels/gpu/layout.h"

typedef enum rf_gpu_binary_function {
    /* For rf_gpu_binary, on floats, integers and bools. */
    RF_BINARY_ADD,
    RF_BINARY_SUBTRACT,
    RF_BINARY_MULTIPLY,
    RF_BINARY_SQUARED_DIFFERENCE,
    RF_BINARY_MAXIMUM,
    RF_BINARY_MINIMUM,
    RF_BINARY_XOR,    /* not floats */
    RF_BINARY_DIVIDE, /* only floats, as are the next three */
    RF_BINARY_DIV_NO_NAN,
    RF_BINARY_MUL_NO_NAN,
    RF_BINARY_XDIVY,
    RF_BINARY_FIRST_COMPARISON,
    RF_BINARY_LESS = RF_BINARY_FIRST_COMPARISON,
    RF_BINARY_LESS_EQUAL,
    RF_BINARY_GREATER,
    RF_BINARY_GREATER_EQUAL,
    RF_BINARY_EQUAL,
    RF_BINARY_NOT_EQUAL,

    /* For rf_gpu_binary_costly, which needs more registers. An integer divisor of 0 is a fault,
     * whose index is its place in y. */
    RF_BINARY_FIRST_COSTLY,
    RF_BINARY_TRUNCATE_DIV = RF_BINARY_FIRST_COSTLY,
    RF_BINARY_TRUNCATE_MOD,
    RF_BINARY_FLOOR_DIV,
    RF_BINARY_FLOOR_MOD,
    RF_BINARY_POW, /* these three take only floats, and their last bits are the GPU's own */
    RF_BINARY_XLOGY,
    RF_BINARY_ATAN2,
} rf_gpu_binary_function;

/* The layout has the inputs' strides, in elements. `out` is dense, and may be an input that is. */
typedef struct rf_gpu_broadcast_params {
    rf_gpu_binary_function function; /* not for rf_gpu_select */
    unsigned dtype;                  /* of the last input */
    size_t size;                     /* of its elements */
    const void *in[RF_GPU_MOST_OPERANDS];
    void *out;
    rf_gpu_layout layout;
} rf_gpu_broadcast_params;

extern const rf_gpu_kernel rf_gpu_binary, rf_gpu_binary_costly;
extern const rf_gpu_kernel rf_gpu_select; /* (condition, x, y) */

#endif
