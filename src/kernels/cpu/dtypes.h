/* Code that is written once for several dtypes.
 *
 *     RF_FOR_FLOATS(dtype, { element *x = data; ... });
 *
 * runs its block if `dtype` is in the set, with `element` standing for the C type, and `component`
 * for the type of a complex number's parts. No set has bfloat16 or float16, so an op whose kernel
 * uses these must not allow RF_HALVES. Plans then run it in float32. */
#ifndef RF_KERNELS_CPU_DTYPES_H
#define RF_KERNELS_CPU_DTYPES_H

#include "tensor/tensor.h"

#define RF_FOR_DTYPE(dtype, wanted, type, component_type, ...)        \
    do {                                                              \
        if ((dtype) == (wanted)) {                                    \
            typedef type element __attribute__((unused));             \
            typedef component_type component __attribute__((unused)); \
            __VA_ARGS__;                                              \
        }                                                             \
    } while (0)

#define RF_FOR_FLOATS(dtype, ...)                               \
    RF_FOR_DTYPE(dtype, RF_FLOAT32, float, float, __VA_ARGS__); \
    RF_FOR_DTYPE(dtype, RF_FLOAT64, double, double, __VA_ARGS__)

#define RF_FOR_COMPLEXES(dtype, ...)                                       \
    RF_FOR_DTYPE(dtype, RF_COMPLEX64, float _Complex, float, __VA_ARGS__); \
    RF_FOR_DTYPE(dtype, RF_COMPLEX128, double _Complex, double, __VA_ARGS__)

#define RF_FOR_INTEGERS(dtype, ...)                               \
    RF_FOR_DTYPE(dtype, RF_INT64, int64_t, int64_t, __VA_ARGS__); \
    RF_FOR_DTYPE(dtype, RF_INT32, int32_t, int32_t, __VA_ARGS__); \
    RF_FOR_DTYPE(dtype, RF_INT16, int16_t, int16_t, __VA_ARGS__); \
    RF_FOR_DTYPE(dtype, RF_INT8, int8_t, int8_t, __VA_ARGS__);    \
    RF_FOR_DTYPE(dtype, RF_UINT8, uint8_t, uint8_t, __VA_ARGS__)

#define RF_FOR_BOOL(dtype, ...) RF_FOR_DTYPE(dtype, RF_BOOL, uint8_t, uint8_t, __VA_ARGS__)

#define RF_FOR_INEXACT(dtype, ...)     \
    RF_FOR_FLOATS(dtype, __VA_ARGS__); \
    RF_FOR_COMPLEXES(dtype, __VA_ARGS__)

#define RF_FOR_REALS(dtype, ...)       \
    RF_FOR_FLOATS(dtype, __VA_ARGS__); \
    RF_FOR_INTEGERS(dtype, __VA_ARGS__)

#define RF_FOR_C_DTYPES(dtype, ...)      \
    RF_FOR_INEXACT(dtype, __VA_ARGS__);  \
    RF_FOR_INTEGERS(dtype, __VA_ARGS__); \
    RF_FOR_BOOL(dtype, __VA_ARGS__)

#endif
