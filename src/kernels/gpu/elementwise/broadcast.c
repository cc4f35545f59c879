#include "kernels/gpu/elementwise/broadcast.h"

#include "kernels/gpu/generic_math.h"

/* Each takes an expression in x and y. */
#define FLOATS_TO(type, ...)                                   \
    RF_GPU_FOR_FLOATS(                                         \
        p->dtype, RF_EACH_ELEMENT (i, p->layout.count) {       \
            rf_gpu_offsets at = rf_gpu_locate(&p->layout, i);  \
            element x = ((const element *)p->in[0])[at.of[0]]; \
            element y = ((const element *)p->in[1])[at.of[1]]; \
            ((type *)p->out)[i] = (type)(__VA_ARGS__);         \
        })
#define FLOATS(...) FLOATS_TO(element, __VA_ARGS__)

#define INTEGERS_TO(out_dtype, ...)                                            \
    RF_EACH_ELEMENT (i, p->layout.count) {                                     \
        rf_gpu_offsets at = rf_gpu_locate(&p->layout, i);                      \
        int64_t x = rf_gpu_load_integer(p->dtype, p->in[0], (size_t)at.of[0]); \
        int64_t y = rf_gpu_load_integer(p->dtype, p->in[1], (size_t)at.of[1]); \
        rf_gpu_store_integer(out_dtype, p->out, i, (uint64_t)(__VA_ARGS__));   \
    }

#define CASE(function, ...)    \
    case RF_BINARY_##function: \
        __VA_ARGS__;           \
        break

/* ---- Arithmetic and comparisons ---- */

enum {
    BELOW = 1,
    SAME = 2,
    ABOVE = 4,
    UNORDERED = 8
};

#define ORDER(x, y) ((x) < (y) ? BELOW : (x) == (y) ? SAME : (x) > (y) ? ABOVE : UNORDERED)

/* The orders for which a comparison holds, so that one loop serves all six. */
RF_GPU_FUNCTION int orders_of(rf_gpu_binary_function function)
{
    return function == RF_BINARY_LESS            ? BELOW
           : function == RF_BINARY_LESS_EQUAL    ? BELOW | SAME
           : function == RF_BINARY_GREATER       ? ABOVE
           : function == RF_BINARY_GREATER_EQUAL ? ABOVE | SAME
           : function == RF_BINARY_EQUAL         ? SAME
                                                 : BELOW | ABOVE | UNORDERED;
}

RF_GPU_FUNCTION uint64_t of_integers(rf_gpu_binary_function function, int64_t x, int64_t y)
{
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    switch (function) {
    case RF_BINARY_ADD:
        return a + b;
    case RF_BINARY_SUBTRACT:
        return a - b;
    case RF_BINARY_MULTIPLY:
        return a * b;
    case RF_BINARY_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    case RF_BINARY_MAXIMUM:
        return x < y ? b : a;
    case RF_BINARY_MINIMUM:
        return y < x ? b : a;
    case RF_BINARY_XOR:
        return a ^ b;
    default:
        return (orders_of(function) & ORDER(x, y)) != 0;
    }
}

RF_GPU_KERNEL(rf_gpu_binary, rf_gpu_broadcast_params)
{
    if (!rf_gpu_is_float(p->dtype)) {
        bool compares = p->function >= RF_BINARY_FIRST_COMPARISON;
        INTEGERS_TO(compares ? (unsigned)RF_GPU_BOOL : p->dtype, of_integers(p->function, x, y))
        return;
    }
    switch (p->function) {
        CASE(ADD, FLOATS(x + y));
        CASE(SUBTRACT, FLOATS(x - y));
        CASE(MULTIPLY, FLOATS((x * y)));
        CASE(SQUARED_DIFFERENCE, FLOATS((x - y) * (x - y)));
        CASE(MAXIMUM, FLOATS(x < y || isnan(y) ? y : x));
        CASE(MINIMUM, FLOATS(y < x || isnan(y) ? y : x));
        CASE(DIVIDE, FLOATS(x / y));
        CASE(DIV_NO_NAN, FLOATS(y == 0 ? 0 : x / y));
        CASE(MUL_NO_NAN, FLOATS(y == 0 ? 0 : x * y));
        CASE(XDIVY, FLOATS(x == 0 ? 0 : x / y));
    default:
        FLOATS_TO(bool, orders_of(p->function) & ORDER(x, y));
    }
}

/* ---- Remainders and powers ---- */

/* Whether a division toward minus infinity differs from one toward zero, which left `rest`. */
#define ROUNDS_DOWN(rest, y) ((rest) != 0 && ((rest) < 0) != ((y) < 0))

RF_GPU_FUNCTION uint64_t divide_integers(rf_gpu_binary_function function, int64_t x, int64_t y,
                                         const rf_gpu_block *block, ptrdiff_t place_of_y)
{
    if (y == 0) {
        rf_gpu_fault fault = { place_of_y, 0, 0 };
        rf_gpu_raise(&block->faults, fault);
        return 0;
    }
    /* Dividing INT64_MIN by -1 overflows. */
    uint64_t quotient = y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y);
    int64_t rest = (int64_t)((uint64_t)x - quotient * (uint64_t)y);
    if (function >= RF_BINARY_FLOOR_DIV && ROUNDS_DOWN(rest, y)) {
        quotient--;
        rest += y;
    }
    bool wants_rest = function == RF_BINARY_TRUNCATE_MOD || function == RF_BINARY_FLOOR_MOD;
    return wants_rest ? (uint64_t)rest : quotient;
}

RF_GPU_KERNEL(rf_gpu_binary_costly, rf_gpu_broadcast_params)
{
    if (!rf_gpu_is_float(p->dtype)) {
        INTEGERS_TO(p->dtype, divide_integers(p->function, x, y, block, at.of[1]))
        return;
    }
    switch (p->function) {
        CASE(TRUNCATE_DIV, FLOATS(trunc(x / y)));
        CASE(TRUNCATE_MOD, FLOATS(fmod(x, y)));
        CASE(FLOOR_DIV, FLOATS(floor(x / y)));
        CASE(FLOOR_MOD, FLOATS(x = fmod(x, y), ROUNDS_DOWN(x, y) ? x + y : x));
        CASE(POW, FLOATS(pow(x, y)));
        CASE(XLOGY, FLOATS(x == 0 ? 0 : x * log(y)));
        CASE(ATAN2, FLOATS(atan2(x, y)));
    default:
        break;
    }
}

/* ---- Selection ---- */

RF_GPU_KERNEL(rf_gpu_select, rf_gpu_broadcast_params)
{
    RF_GPU_FOR_SIZES(
        p->size, RF_EACH_ELEMENT (i, p->layout.count) {
            rf_gpu_offsets at = rf_gpu_locate(&p->layout, i);
            element x = ((const element *)p->in[1])[at.of[1]];
            element y = ((const element *)p->in[2])[at.of[2]];
            ((element *)p->out)[i] = ((const uint8_t *)p->in[0])[at.of[0]] ? x : y;
        });
}
