/* Kernel code that is written once for several dtypes.
 *
 *     RF_GPU_FOR_FLOATS(dtype, { element *x = (element *)data; ... });
 *
 * compiles its block for each float type, and runs the one for `dtype`. Integers and bools are
 * seldom where the time goes, so they share one loop that works in int64. */
#ifndef RF_KERNELS_GPU_DTYPES_H
#define RF_KERNELS_GPU_DTYPES_H

#include "kernels/gpu/kernel.h"

/* The values of rf_dtype. */
enum {
    RF_GPU_FLOAT32 = 1,
    RF_GPU_FLOAT64 = 2,
    RF_GPU_INT32 = 3,
    RF_GPU_UINT8 = 4,
    RF_GPU_INT16 = 5,
    RF_GPU_INT8 = 6,
    RF_GPU_INT64 = 9,
    RF_GPU_BOOL = 10,
};

#define RF_GPU_AS(type, ...)  \
    do {                      \
        typedef type element; \
        __VA_ARGS__;          \
    } while (0)

#define RF_GPU_FOR_FLOATS(dtype, ...)       \
    do {                                    \
        if ((dtype) == RF_GPU_FLOAT32)      \
            RF_GPU_AS(float, __VA_ARGS__);  \
        else if ((dtype) == RF_GPU_FLOAT64) \
            RF_GPU_AS(double, __VA_ARGS__); \
    } while (0)

/* For code that only moves elements, which have `size` bytes. */
#define RF_GPU_FOR_SIZES(size, ...)           \
    do {                                      \
        if ((size) == 4)                      \
            RF_GPU_AS(uint32_t, __VA_ARGS__); \
        else if ((size) == 8)                 \
            RF_GPU_AS(uint64_t, __VA_ARGS__); \
        else if ((size) == 2)                 \
            RF_GPU_AS(uint16_t, __VA_ARGS__); \
        else if ((size) == 1)                 \
            RF_GPU_AS(uint8_t, __VA_ARGS__);  \
    } while (0)

#define RF_GPU_WIDEST_WORD 16

typedef struct __attribute__((aligned(RF_GPU_WIDEST_WORD))) {
    uint32_t quarters[4];
} rf_gpu_widest_word;

/* The same for runs of elements, which move in words of up to that size. */
#define RF_GPU_FOR_WORDS(word, ...)                     \
    do {                                                \
        if ((word) == RF_GPU_WIDEST_WORD)               \
            RF_GPU_AS(rf_gpu_widest_word, __VA_ARGS__); \
        else                                            \
            RF_GPU_FOR_SIZES(word, __VA_ARGS__);        \
    } while (0)

RF_GPU_FUNCTION bool rf_gpu_is_float(unsigned dtype)
{
    return dtype == RF_GPU_FLOAT32 || dtype == RF_GPU_FLOAT64;
}

RF_GPU_FUNCTION int64_t rf_gpu_load_integer(unsigned dtype, const void *data, size_t index)
{
    return dtype == RF_GPU_INT64   ? ((const int64_t *)data)[index]
           : dtype == RF_GPU_INT32 ? ((const int32_t *)data)[index]
           : dtype == RF_GPU_INT16 ? ((const int16_t *)data)[index]
           : dtype == RF_GPU_INT8  ? ((const int8_t *)data)[index]
                                   : ((const uint8_t *)data)[index];
}

/* Keeps the bits that fit, so integers wrap. */
RF_GPU_FUNCTION void rf_gpu_store_integer(unsigned dtype, void *data, size_t index, uint64_t bits)
{
    if (dtype == RF_GPU_INT64)
        ((uint64_t *)data)[index] = bits;
    else if (dtype == RF_GPU_INT32)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else if (dtype == RF_GPU_INT16)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else
        ((uint8_t *)data)[index] = (uint8_t)bits;
}

#endif
