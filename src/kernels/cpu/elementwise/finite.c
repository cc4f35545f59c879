#include "kernels/cpu/elementwise/finite.h"

#include <string.h>

#include "kernels/cpu/vectorize.h"

/* Without its sign, a float orders as its bits do, with the infinity and the NaNs last. Unlike a
 * comparison of floats, a maximum of integers may be reordered, and so becomes vector code. */
#define IS_BELOW(bits_type, infinity)                        \
    bits_type most = 0;                                      \
    for (size_t i = 0; i < count; i++) {                     \
        bits_type bits;                                      \
        memcpy(&bits, bytes + i * sizeof bits, sizeof bits); \
        bits &= (bits_type)-1 >> 1;                          \
        most = bits > most ? bits : most;                    \
    }                                                        \
    return most < (infinity)

RF_VECTORIZED static bool floats_are_finite(const char *bytes, size_t count)
{
    IS_BELOW(uint32_t, 0x7f800000);
}

RF_VECTORIZED static bool doubles_are_finite(const char *bytes, size_t count)
{
    IS_BELOW(uint64_t, 0x7ff0000000000000);
}

bool rf_all_finite(rf_dtype dtype, const void *data, size_t count)
{
    return dtype == RF_FLOAT32 ? floats_are_finite(data, count) : doubles_are_finite(data, count);
}
