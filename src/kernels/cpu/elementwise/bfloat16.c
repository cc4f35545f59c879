#include "kernels/cpu/elementwise/bfloat16.h"

#include <string.h>

#include "kernels/common/bfloat16.h"
#include "kernels/cpu/vectorize.h"

static inline uint32_t rounded_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return rf_bfloat16_rounded(bits);
}

static inline float float_of(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

RF_VECTORIZED static void narrow(const float *restrict in, size_t count, uint16_t *restrict out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (uint16_t)(rounded_bits(in[i]) >> 16);
}

RF_VECTORIZED static void widen(const uint16_t *restrict in, size_t count, float *restrict out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = float_of((uint32_t)in[i] << 16);
}

RF_VECTORIZED static void round_all(const float *restrict in, size_t count, float *restrict out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = float_of(rounded_bits(in[i]) & 0xffff0000U);
}

void rf_bfloat16_narrow(const float *in, size_t count, uint16_t *out)
{
    narrow(in, count, out);
}

void rf_bfloat16_widen(const uint16_t *in, size_t count, float *out)
{
    widen(in, count, out);
}

void rf_bfloat16_round(const float *in, size_t count, float *out)
{
    round_all(in, count, out);
}
